#include "faults/faults.hpp"

#include <csignal>
#include <cstdlib>
#include <sstream>

namespace rf::test {
namespace {

/// The lines after it are the flight recorder's, which name every rank and its call.
std::string first_line(const std::string& message) { return message.substr(0, message.find('\n')); }

}  // namespace

std::vector<Setup> fault_setups(bool (*fits)(const Setup&)) {
  std::vector<Setup> setups = choose({{Backend::Host, 3, Launch::Processes},
                                      {Backend::Host, 2, Launch::Threads},
                                      {Backend::Host, 4, Launch::Processes, "2,2"},
                                      {Backend::Gpu, 3, Launch::Processes}},
                                     fits);
  std::erase_if(setups,
                [](const Setup& setup) { return setup.ranks < 2 || !has_own_threads(setup); });
  return setups;
}

std::vector<Setup> signal_setups() { return fault_setups(has_own_processes); }

void expect_error(rfResult_t result, rfResult_t wanted, rfComm_t comm, const Facts& facts) {
  const std::string message = first_line(rfGetLastError(comm));
  EXPECT_EQ(result_name(result), result_name(wanted)) << message;
  for (const std::string& fact : facts) {
    EXPECT_TRUE(message.find(fact) != std::string::npos)
        << '"' << fact << "\" isn't in: " << message;
  }
}

bool names_rank(const std::string& message, int rank) {
  std::istringstream words(first_line(message));
  bool in_list = false;
  for (std::string word; words >> word;) {
    char* rest = nullptr;
    const long number = std::strtol(word.c_str(), &rest, 10);
    const bool is_number = rest != word.c_str();
    const bool is_prefix = *rest == ':' && words.tellg() == std::ssize(text("rank {}:", number));
    if (in_list && is_number && number == rank && !is_prefix) return true;
    in_list = word.ends_with("rank") || word.ends_with("ranks") ||
              (in_list && (is_number || word == "and"));
  }
  return false;
}

rfResult_t failure(const Rank& me, rfComm_t comm, rfResult_t result) {
  result = outcome(me, comm, result);
  const int64_t until = milliseconds_now() + 2'000;
  while (result == rfSuccess && !me.setup.one_node() && milliseconds_now() < until) {
    sleep_milliseconds(1);
    result = async_error(comm);
  }
  return result;
}

void expect_refusal(Rank& me, const Refusal& refusal) {
  SCOPED_TRACE(refusal.facts.back());
  const Comm comm(me);
  const Sum sum = sum_in_arena(me, comm.get(), refusal.count);
  sum.check();
  me.meet();
  if (is_last(me) && refusal.prepare) refusal.prepare(comm.get());
  me.meet();
  if (is_last(me)) {
    expect_error(refusal.bad(comm.get()), refusal.code, nullptr, refusal.facts);
    expect_error(async_error(comm.get()), refusal.code, comm.get(), refusal.facts);
  } else {
    expect_error(sum.call(), rfRemoteError, comm.get(), refusal.facts);
    EXPECT_TRUE(names_rank(rfGetLastError(comm.get()), me.size - 1)) << rfGetLastError(comm.get());
  }
  const std::string message = rfGetLastError(comm.get());
  EXPECT_TRUE(message.starts_with(text("rank {}: ", me.id))) << message;
  expect_error(sum.call(), is_last(me) ? refusal.code : rfRemoteError, nullptr, refusal.facts);
  me.meet();
}

rfConfig_t impatient(const Setup& setup) {
  rfConfig_t config = config_for(rfAlgoAuto);
  config.timeoutSeconds = on_cpus(setup) && options().effort >= Effort::Normal ? 1 : 2;
  return config;
}

void announce_death(const Rank& me) {
  board().seats.at(me.id).doomed = true;
  board().notes[0] = milliseconds_now();
  board().excuse(me.id);
}

void die(const Rank& me) {
  announce_death(me);
  static_cast<void>(raise(SIGKILL));
  std::abort();
}

void expect_shrink_recovers(Rank& me, rfComm_t comm, int lost) {
  rfConfig_t config = config_of(me);
  config.timeoutSeconds = options().timeout_seconds;
  rfComm_t handle = nullptr;
  require(rfCommShrink(comm, &lost, 1, &handle, &config, RF_SHRINK_ABORT), "rfCommShrink");
  Comm survivors(me, handle);
  EXPECT_EQ(survivors.size(), me.size - 1);
  EXPECT_EQ(survivors.members()[0].id, me.id > lost ? me.id - 1 : me.id);
  play(survivors, sampler(survivors.size()));
}

std::vector<int> lost_ranks(rfComm_t comm) {
  std::vector<int> ranks(kMostRanks);
  int count = 0;
  require(rfCommGetLostRanks(comm, ranks.data(), kMostRanks, &count), "rfCommGetLostRanks");
  ranks.resize(count);
  return ranks;
}

}  // namespace rf::test
