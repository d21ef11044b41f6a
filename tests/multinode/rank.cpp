// One rank of the multi-node tests, started by a launcher that only sets its environment. It prints
// what it sees, a line for each event, and multinode_test.py judges that.
//
//     RANK=r WORLD_SIZE=n multinode_rank ID_FILE sum | traffic | survive VICTIM...
#include <ringfence/ringfence.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

constexpr size_t kCount = 3 << 19;  // 6 MiB, which 2, 3, 4 and 6 ranks share evenly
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

/// Throws if the call succeeds with a wrong element.
rfResult_t checked_sum(rfComm_t comm, int round) {
  const rfCommInfo_t info = info_of(comm);
  std::vector<int> data(kCount / 4);
  for (size_t i = 0; i < data.size(); ++i) data[i] = static_cast<int>(i) + round + info.rank;
  const rfResult_t result =
      rfAllReduce(data.data(), data.data(), data.size(), rfInt32, rfSum, comm, nullptr);
  for (size_t i = 0; i < data.size() && result == rfSuccess; ++i) {
    const int expected =
        (static_cast<int>(i) + round) * info.ranks + info.ranks * (info.ranks - 1) / 2;
    if (data[i] != expected) throw std::runtime_error("a wrong sum at " + std::to_string(i));
  }
  return result;
}

void sum_and_leave(rfComm_t comm) {
  for (int round = 0; round < 3; ++round) check(checked_sum(comm, round));
  const rfCommInfo_t info = info_of(comm);
  check(rfCommDestroy(comm));
  say("right " + std::to_string(info.ranks) + " ranks " + std::to_string(info.nodes) + " nodes");
}

/// The bytes that this node has sent and received, read while no rank is in a counted call.
std::array<long long, 2> counters(rfComm_t comm) {
  std::array<long long, 2> bytes{};
  check(rfBarrier(comm, nullptr));
  std::ifstream("/sys/class/net/eth0/statistics/tx_bytes") >> bytes[0];
  std::ifstream("/sys/class/net/eth0/statistics/rx_bytes") >> bytes[1];
  check(rfBarrier(comm, nullptr));
  return bytes;
}

void count_traffic(rfComm_t comm, const std::string& algorithm) {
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
    const auto before = counters(comm);
    for (int i = 0; i < kCountedCalls; ++i) check(call());
    const auto after = counters(comm);
    say("bytes " + name + " " + algorithm + " " +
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
  for (int i = 0; i < count; ++i) line += " " + std::to_string(lost.at(i));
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
  if (words.at(1) == "sum") {
    sum_and_leave(create(id_file));
  } else if (words.at(1) == "traffic") {
    count_traffic(create(id_file + ".ring", rfAlgoRing), "ring");
    count_traffic(create(id_file + ".tree", rfAlgoTree), "tree");
    count_traffic(create(id_file + ".direct", rfAlgoDirect), "direct");
  } else {
    std::vector<int> victims;
    for (size_t i = 2; i < words.size(); ++i) victims.push_back(std::stoi(words[i]));
    survive(create(id_file), victims);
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
