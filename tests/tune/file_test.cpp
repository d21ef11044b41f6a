// The tuning file, and what it changes.
#include <gmock/gmock.h>

#include <numeric>

#include "base/thrown.hpp"
#include "comm/tuned.hpp"
#include "schedule/picker.hpp"
#include "topology/fake_system.hpp"

namespace rf::test {
namespace {

Placement one_node_of(int ranks) {
  Placement placement{{{std::vector<int>(ranks), {}}}, ranks};
  std::iota(placement.nodes[0].ranks.begin(), placement.nodes[0].ranks.end(), 0);
  return placement;
}

Census mi300s(int gpus) { return {.any_gpu = true, .gpus = gpus, .blocks = 64, .processors = 304}; }

TEST(TuningFile, Format1SetsBlocksThresholdsAndAlgorithmsForItsOwnGroupAlone) {
  Settings settings;
  settings.tuning = read_tuning_file(RF_FORMAT_1);
  const Placement eight = one_node_of(8);
  const Tuning tuning = tuning_for(eight, mi300s(8), settings);
  const Sizing sizing = choose_sizing(eight, mi300s(8), settings, tuning);
  EXPECT_EQ(sizing.layout.channels, 16U);
  EXPECT_EQ(sizing.packet_limit, 131072U);
  const Picker picker(eight, rfAlgoAuto, false, tuning.rules);
  for (const uint64_t bytes : {1024, 1025, 4096, 4097}) {
    const bool covered = bytes == 1025 || bytes == 4096;
    EXPECT_EQ(picker.pick(Collective::AllReduce, bytes).algorithm,
              covered ? rfAlgoTree : rfAlgoDirect);
  }
  EXPECT_TRUE(picker.pick(Collective::Reduce, 65536).eager);
  EXPECT_FALSE(tuning_for(one_node_of(4), mi300s(4), settings).blocks);
}

TEST(TuningFile, TheUsersOwnSettingsWin) {
  const Tuning tuning = read_tuning_file(RF_FORMAT_1).tunings.at(0);
  const auto picked = [&](rfAlgorithm_t forced, bool reproducible) {
    return Picker(one_node_of(8), forced, reproducible, tuning.rules)
        .pick(Collective::AllReduce, 4096)
        .algorithm;
  };
  EXPECT_EQ(picked(rfAlgoRing, false), rfAlgoRing);
  EXPECT_EQ(picked(rfAlgoAuto, true), rfAlgoDirect);
  Census capped = mi300s(8);
  capped.blocks = 3;
  EXPECT_EQ(choose_sizing(one_node_of(8), capped, {}, tuning).layout.channels, 3U);
}

TEST(TuningFile, WithoutOneAnMi300GetsTwiceTheBlocksOfAnH100) {
  Census census = mi300s(8);
  EXPECT_EQ(choose_sizing(one_node_of(8), census, {}).layout.channels, 64U);
  census.processors = 132;
  EXPECT_EQ(choose_sizing(one_node_of(8), census, {}).layout.channels, 32U);
}

TEST(TuningFile, AsPeopleSaveItOrAsItIsWrittenItReadsTheSame) {
  FakeSystem files;
  const std::string clean = contents_of(RF_FORMAT_1);
  const std::string wanted = tuning_json(read_tuning_file(RF_FORMAT_1));
  for (const std::string& content : {wanted, "\xef\xbb\xbf" + replaced(clean, "\n", "\r\n\r\n"),
                                     replaced(clean, "tree", "Tree")}) {
    EXPECT_EQ(tuning_json(read_tuning_file(files.write("/file", content))), wanted);
  }
}

TEST(TuningFile, WhatIsWrongIsNamed) {
  FakeSystem files;
  const std::string clean = contents_of(RF_FORMAT_1);
  for (const auto& [content, words] : std::vector<std::pair<std::string, const char*>>{
           {"", "unexpected end"},
           {clean.substr(0, 100), "line 5"},
           {std::string("\xff\xfe{\0", 4), "UTF-8"},
           {std::string(500'000, '['), "unexpected end"},
           {clean + std::string(1 << 20, ' '), "over 1 MiB"},
           {replaced(clean, "\"format\": 1", "\"format\": 2"), "a later Ringfence"},
           {replaced(clean, "\"blocks\"", "\"block\""), "'blocks' not found"},
           {replaced(clean, ": 16", ": 0"), "\"blocks\" must be a whole number from 1 to 64"},
           {replaced(clean, ": 16", ": -1"), "from 1 to 64"},
           {replaced(clean, "4096", "4000"), "a power of two"},
           {replaced(clean, "tree", "auto"), "cannot be \"auto\""},
           {replaced(clean, "AllReduce", "Gather"), "cannot be \"Gather\""}}) {
    const std::string path = files.write("/file", content);
    EXPECT_TRUE(throws(rfInvalidArgument, words, [&] { read_tuning_file(path); }));
  }
  EXPECT_TRUE(throws(rfInvalidArgument, "No such file", [] { read_tuning_file("/absent"); }));
  EXPECT_TRUE(throws(rfInvalidArgument, "directory", [] { read_tuning_file("/"); }));
}

TEST(TuningFile, RanksWithDifferentFilesDoNotMeet) {
  FakeSystem files;
  ::setenv("RINGFENCE_SOCKET_IFNAME", "lo", 1);
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.backend = rfBackendHost;
  config.nonBlocking = 1;
  config.timeoutSeconds = 20;
  rfUniqueId id{};
  ASSERT_EQ(rfGetUniqueId(&id), rfSuccess);
  std::array<rfComm_t, 2> comms{};
  for (int rank = 0; rank < 2; ++rank) {
    const Tuning tuning{.group = {2, 1}, .step_bytes = 4096 << rank};
    ::setenv("RINGFENCE_TUNING", files.write("/file", tuning_json({"", "", {tuning}})).c_str(), 1);
    EXPECT_EQ(rfCommInitRankConfig(&comms[rank], 2, id, rank, &config), rfInProgress);
  }
  ::unsetenv("RINGFENCE_TUNING");
  rfResult_t state = rfInProgress;
  while (state == rfInProgress) ASSERT_EQ(rfCommGetAsyncError(comms[0], &state), rfSuccess);
  EXPECT_THAT(rfGetLastError(comms[0]), testing::HasSubstr("differ in RINGFENCE_TUNING"));
  for (rfComm_t comm : comms) rfCommAbort(comm);
}

}  // namespace
}  // namespace rf::test
