// One rank of the multi-node tests, started by a launcher that only sets its environment. It prints
// what it sees, a line for each event, and multinode_test.py or tests/rdma judges that.
//
//     RANK=r WORLD_SIZE=n multinode_rank ID_FILE MODE
//
// MODE is sum, warning, read_only, fork, traffic COUNTER_FILE COUNTER_FILE, or survive VICTIM...
#include <ringfence/ringfence.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <memory>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

constexpr size_t kCount = 3 << 19;  // 6 MiB, which 2, 3, 4 and 6 ranks share evenly
constexpr size_t kSumCount = kCount / 4;
constexpr size_t kSumBytes = kSumCount * sizeof(int);
constexpr int kCountedCalls = 2;

void check(rfResult_t result) {
  if (result != rfSuccess) throw std::runtime_error(rfGetLastError(nullptr));
}

void say(std::string line) {
  std::ranges::replace(line, '\n', ' ');
  std::cout << line + "\n" << std::flush;
}

int number_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr) throw std::runtime_error(std::string(variable) + " isn't set");
  return std::stoi(value);
}

rfComm_t create(const std::string& id_file, rfAlgorithm_t algorithm = rfAlgoAuto) {
  const int rank = number_in("RANK");
  rfUniqueId id;
  if (rank == 0) {
    check(rfGetUniqueId(&id));
    std::ofstream(id_file, std::ios::binary).write(id.internal, sizeof id.internal);
  }
  while (!std::ifstream(id_file, std::ios::binary).read(id.internal, sizeof id.internal)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.algorithm = algorithm;
  rfComm_t comm = nullptr;
  check(rfCommInitRankConfig(&comm, number_in("WORLD_SIZE"), id, rank, &config));
  return comm;
}

rfCommInfo_t info_of(rfComm_t comm) {
  rfCommInfo_t info{};
  info.size = sizeof info;
  check(rfCommGetInfo(comm, &info));
  return info;
}

void fill_input(std::span<int> input, rfComm_t comm, int round) {
  std::iota(input.begin(), input.end(), round + info_of(comm).rank);
}

/// Of an input from fill_input. Throws if the call succeeds with a wrong element.
rfResult_t checked_sum(const int* input, std::span<int> output, rfComm_t comm, int round) {
  const int ranks = info_of(comm).ranks;
  const rfResult_t result =
      rfAllReduce(input, output.data(), output.size(), rfInt32, rfSum, comm, nullptr);
  for (size_t i = 0; i < output.size() && result == rfSuccess; ++i) {
    const int expected = (static_cast<int>(i) + round) * ranks + ranks * (ranks - 1) / 2;
    if (output[i] != expected) throw std::runtime_error("a wrong sum at " + std::to_string(i));
  }
  return result;
}

rfResult_t checked_sum(rfComm_t comm, int round) {
  std::vector<int> data(kSumCount);
  fill_input(data, comm, round);
  return checked_sum(data.data(), data, comm, round);
}

void sum_and_leave(rfComm_t comm) {
  for (int round = 0; round < 3; ++round) check(checked_sum(comm, round));
  const rfCommInfo_t info = info_of(comm);
  check(rfCommDestroy(comm));
  say("right " + std::to_string(info.ranks) + " ranks " + std::to_string(info.nodes) + " nodes");
}

/// Runs `calls` on a plain buffer, then again with the buffer registered.
void plain_and_registered(rfComm_t comm, std::span<int> buffer,
                          const std::function<void()>& calls) {
  calls();
  void* handle = nullptr;
  check(rfCommRegister(comm, buffer.data(), buffer.size_bytes(), &handle));
  calls();
  check(rfCommDeregister(comm, handle));
}

/// Of an input from fill_input in round 0.
void checked_send_to_next(const int* input, std::span<int> output, rfComm_t comm) {
  const rfCommInfo_t info = info_of(comm);
  const int previous = (info.rank + info.ranks - 1) % info.ranks;
  check(rfGroupStart());
  check(rfSend(input, output.size(), rfInt32, (info.rank + 1) % info.ranks, comm, nullptr));
  check(rfRecv(output.data(), output.size(), rfInt32, previous, comm, nullptr));
  check(rfGroupEnd());
  for (size_t i = 0; i < output.size(); ++i) {
    if (output[i] != static_cast<int>(i) + previous) throw std::runtime_error("a wrong message");
  }
}

void send_read_only(rfComm_t comm) {
  void* pages =
      ::mmap(nullptr, kSumBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::runtime_error("mmap failed");
  const auto unmap = [](void* mapped) { ::munmap(mapped, kSumBytes); };
  const std::unique_ptr<void, decltype(unmap)> mapping(pages, unmap);
  const std::span input(static_cast<int*>(pages), kSumCount);
  fill_input(input, comm, 0);
  if (::mprotect(pages, kSumBytes, PROT_READ) != 0) throw std::runtime_error("mprotect failed");
  plain_and_registered(comm, input, [&] {
    std::vector<int> output(kSumCount);
    check(checked_sum(input.data(), output, comm, 0));
    checked_send_to_next(input.data(), output, comm);
  });
}

/// The child scribbles on its copy of `data`. It leaves as a C program's would, running the
/// libraries' destructors, or as Python's would, without.
void fork_and_wait(std::span<int> data, bool destructors) {
  const pid_t child = ::fork();
  if (child == 0) {
    const std::vector<int> scribble(data.size(), -1);
    std::ranges::copy(scribble, data.begin());
    if (destructors) std::exit(0);
    std::_Exit(0);
  }
  int status = -1;
  if (child < 0 || ::waitpid(child, &status, 0) != child || status != 0) {
    throw std::runtime_error("a child's wait status is " + std::to_string(status));
  }
}

void fork_during_sums(rfComm_t comm) {
  std::vector<int> data(kSumCount);
  fork_and_wait(data, true);
  plain_and_registered(comm, data, [&] {
    for (int round = 0; round < 6; ++round) {
      fill_input(data, comm, round);
      auto forked = std::async(std::launch::async, [&] { fork_and_wait(data, round % 2 == 0); });
      check(checked_sum(data.data(), data, comm, round));
      forked.get();
    }
  });
}

using CounterFiles = std::array<std::string, 2>;

/// Read while no rank is in a counted call.
std::array<long long, 2> counters(rfComm_t comm, const CounterFiles& files) {
  std::array<long long, 2> counts{};
  check(rfBarrier(comm, nullptr));
  std::ifstream(files[0]) >> counts[0];
  std::ifstream(files[1]) >> counts[1];
  check(rfBarrier(comm, nullptr));
  return counts;
}

void count_traffic(rfComm_t comm, const std::string& algorithm, const CounterFiles& files) {
  std::vector<float> input(kCount, 1);
  std::vector<float> output(kCount);
  const float* in = input.data();
  float* out = output.data();
  const size_t part = kCount / static_cast<size_t>(info_of(comm).ranks);
  const std::vector<std::pair<std::string, std::function<rfResult_t()>>> calls{
      {"all_reduce", [&] { return rfAllReduce(in, out, kCount, rfFloat, rfSum, comm, nullptr); }},
      {"broadcast", [&] { return rfBroadcast(in, out, kCount, rfFloat, 1, comm, nullptr); }},
      {"reduce", [&] { return rfReduce(in, out, kCount, rfFloat, rfSum, 1, comm, nullptr); }},
      {"all_gather", [&] { return rfAllGather(in, out, part, rfFloat, comm, nullptr); }},
      {"reduce_scatter",
       [&] { return rfReduceScatter(in, out, part, rfFloat, rfSum, comm, nullptr); }},
  };
  for (const auto& [name, call] : calls) {
    const auto before = counters(comm, files);
    for (int i = 0; i < kCountedCalls; ++i) check(call());
    const auto after = counters(comm, files);
    say("counted " + name + " " + algorithm + " " +
        std::to_string((after[0] - before[0]) / kCountedCalls) + " " +
        std::to_string((after[1] - before[1]) / kCountedCalls));
  }
  check(rfCommDestroy(comm));
}

void survive(rfComm_t comm, const std::vector<int>& victims) {
  const int rank = info_of(comm).rank;
  check(checked_sum(comm, 0));
  say("running");
  rfResult_t result = rfSuccess;
  for (int round = 1; result == rfSuccess; ++round) result = checked_sum(comm, round % 1000);
  say("failed " + std::to_string(result) + " " + rfGetLastError(comm));

  std::array<int, 64> lost{};
  int count = 0;
  check(rfCommGetLostRanks(comm, lost.data(), lost.size(), &count));
  std::string line = "lost";
  for (int i = 0; i < count; ++i) line += ' ' + std::to_string(lost.at(i));
  say(line);

  rfComm_t smaller = nullptr;
  if (std::ranges::count(victims, rank) == 0) {
    check(rfCommShrink(comm, victims.data(), static_cast<int>(victims.size()), &smaller, nullptr,
                       RF_SHRINK_ABORT));
  }
  check(rfCommAbort(comm));
  if (smaller != nullptr) sum_and_leave(smaller);
}

void run_rank(const std::vector<std::string>& words) {
  const std::string& id_file = words.at(0);
  const std::string& mode = words.at(1);
  if (mode == "traffic") {
    const CounterFiles files{words.at(2), words.at(3)};
    count_traffic(create(id_file + ".ring", rfAlgoRing), "ring", files);
    count_traffic(create(id_file + ".tree", rfAlgoTree), "tree", files);
    count_traffic(create(id_file + ".direct", rfAlgoDirect), "direct", files);
  } else if (mode == "survive") {
    std::vector<int> victims;
    for (size_t i = 2; i < words.size(); ++i) victims.push_back(std::stoi(words[i]));
    survive(create(id_file), victims);
  } else {
    rfComm_t comm = create(id_file);
    if (mode == "warning") {
      check(checked_sum(comm, 0));
      say(std::string("warning ") + rfGetLastWarning(comm));
    } else if (mode == "read_only") {
      send_read_only(comm);
    } else if (mode == "fork") {
      fork_during_sums(comm);
    } else if (mode != "sum") {
      throw std::runtime_error("there is no mode " + mode);
    }
    sum_and_leave(comm);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run_rank({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    say(std::string("error ") + error.what());
    return 1;
  }
}
