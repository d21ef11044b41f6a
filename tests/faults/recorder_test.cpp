// The flight recorder, in the error's text and as JSON.
#include <dirent.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <memory>
#include <nlohmann/json.hpp>

#include "faults/faults.hpp"

namespace rf::test {
namespace {

RF_SUITE(FlightRecorder, fault_setups());

/// Reads and removes the directory's files, and then the directory.
std::vector<nlohmann::json> take_dumps(const std::string& directory) {
  std::vector<nlohmann::json> dumps;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  while (const dirent* entry = readdir(listing.get())) {
    if (entry->d_name[0] == '.') continue;
    const std::string path = text("{}/{}", directory, std::string(entry->d_name));
    dumps.push_back(nlohmann::json::parse(std::ifstream(path)));
    EXPECT_TRUE(path.ends_with(text("-rank{}.json", dumps.back().at("rank").get<int>()))) << path;
    unlink(path.c_str());
  }
  rmdir(directory.c_str());
  return dumps;
}

TEST_P(FlightRecorder, ShowsWhoIsBehindAndWhere) {
  std::string directory = testing::TempDir() + "ringfence-dumps-XXXXXX";
  ASSERT_NE(mkdtemp(directory.data()), nullptr);
  run({"RINGFENCE_DUMP_DIR=" + directory}, [](Rank& me) {
    Comm comm(me, impatient(me.setup));
    play(comm, Call{.kind = Kind::Reduce, .op = Operator::Max, .count = 5, .root = 1});
    me.meet();
    if (!is_last(me)) {
      EXPECT_EQ(sum_in_arena(me, comm.get(), 10).call(), rfTimeout);
      rfGetLastError(comm.get());  // waits for the last rank's record, so it has heard too
    }
    me.meet();
    const std::string message = rfGetLastError(comm.get());
    const std::string behind = text("rank {}: Reduce #1 (5 x float32, max, root 1)", me.size - 1);
    EXPECT_TRUE(message.find(behind) != std::string::npos) << message;
    EXPECT_TRUE(message.find(": AllReduce #2 (10 x int32, sum)", message.find('\n')) !=
                std::string::npos)
        << message;
    me.meet();
  });
  const std::vector<nlohmann::json> dumps = take_dumps(directory);
  if (IsSkipped()) return;
  const size_t ranks = GetParam().ranks;
  ASSERT_EQ(dumps.size(), ranks);
  const auto first =
      R"({"call": "Reduce", "number": 1, "count": 5, "type": "float32", "op": "max", "root": 1})"_json;
  for (const nlohmann::json& dump : dumps) {
    EXPECT_EQ(dump.at("code"), rfTimeout);
    EXPECT_TRUE(names_rank(dump.at("error"), ranks - 1)) << dump;
    ASSERT_EQ(dump.at("ranks").size(), ranks) << dump;
    for (const nlohmann::json& rank : dump.at("ranks")) {
      EXPECT_EQ(rank.at("calls").size(), rank.at("rank") == ranks - 1 ? 1U : 2U) << rank;
      EXPECT_EQ(rank.at("calls").at(0), first);
    }
  }
}

TEST_P(FlightRecorder, IsWrittenByARankThatAbortsWithoutAskingWhy) {
  std::string directory = testing::TempDir() + "ringfence-dumps-XXXXXX";
  ASSERT_NE(mkdtemp(directory.data()), nullptr);
  run({"RINGFENCE_DUMP_DIR=" + directory}, [](Rank& me) {
    const Comm comm(me);
    me.meet();
    if (is_last(me)) {
      EXPECT_EQ(rfBcast(nullptr, 1, rfInt32, 0, comm.get(), me.stream()), rfInvalidBuffer);
    }
    while (async_error(comm.get()) == rfSuccess) sleep_milliseconds(1);
  });
  const std::vector<nlohmann::json> dumps = take_dumps(directory);
  if (IsSkipped()) return;
  EXPECT_EQ(std::ssize(dumps), GetParam().ranks);
  for (const nlohmann::json& dump : dumps) {
    EXPECT_EQ(dump.at("code"),
              dump.at("rank") == GetParam().ranks - 1 ? rfInvalidBuffer : rfRemoteError);
  }
}

}  // namespace
}  // namespace rf::test
