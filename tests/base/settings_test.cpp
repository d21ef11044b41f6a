#include "base/settings.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "base/log.hpp"
#include "base/thrown.hpp"

namespace rf::test {
namespace {

class SettingsTest : public testing::Test {
 protected:
  void SetUp() override { clear(); }
  void TearDown() override {
    clear();
    set_log(rfLogOff, nullptr, nullptr);
  }
  static void clear() {
    for (const Variable& variable : variables()) {
      ::unsetenv(variable.name);
      if (variable.alias != nullptr) ::unsetenv(variable.alias);
    }
    override_log_level({});
  }
  static Settings with(const char* name, const char* value) {
    clear();
    ::setenv(name, value, 1);
    return Settings::load();
  }
};

TEST_F(SettingsTest, TheDefaultsAreThoseThatTheTablePrints) {
  const Settings defaults = Settings::load();
  for (const Variable& variable : variables()) {
    Settings stated;
    variable.parse(variable.fallback, stated);  // some are words, such as "none"
    EXPECT_EQ(stated.backend, defaults.backend);
    EXPECT_EQ(stated.algorithm, defaults.algorithm);
    EXPECT_EQ(stated.timeout_seconds, defaults.timeout_seconds);
    EXPECT_EQ(stated.reproducible, defaults.reproducible);
    EXPECT_EQ(stated.peer_mapping, defaults.peer_mapping);
    EXPECT_EQ(stated.rdma, defaults.rdma);
    EXPECT_EQ(stated.ib_gid_index, defaults.ib_gid_index);
    EXPECT_EQ(stated.ib_traffic_class, defaults.ib_traffic_class);
    EXPECT_EQ(stated.gpu_direct, defaults.gpu_direct);
  }
  EXPECT_EQ(defaults.timeout_seconds, 1800);
  EXPECT_FALSE(logs(rfLogWarn));
}

TEST_F(SettingsTest, EachVariableSetsItsField) {
  EXPECT_EQ(with("RINGFENCE_BACKEND", "host").backend, rfBackendHost);
  EXPECT_EQ(with("RINGFENCE_BACKEND", "GPU").backend, rfBackendGpu);
  EXPECT_EQ(with("RINGFENCE_ALGO", "Tree").algorithm, rfAlgoTree);
  EXPECT_EQ(with("RINGFENCE_ALGO", "").algorithm, rfAlgoAuto);
  EXPECT_EQ(with("RINGFENCE_TIMEOUT", "0.25").timeout_seconds, 0.25);
  EXPECT_EQ(with("RINGFENCE_LOG", "info").log_level, rfLogInfo);
  EXPECT_TRUE(with("RINGFENCE_REPRODUCIBLE", "1").reproducible);
  EXPECT_FALSE(with("RINGFENCE_P2P", "0").peer_mapping);
  EXPECT_EQ(with("RINGFENCE_MAX_BLOCKS", "64").max_blocks, 64);
  EXPECT_EQ(with("RINGFENCE_SOCKET_IFNAME", "^docker,lo").interfaces, "^docker,lo");
  EXPECT_FALSE(with("RINGFENCE_IB_DISABLE", "1").rdma);
  EXPECT_EQ(with("RINGFENCE_IB_HCA", "^=mlx5_0:1").ib_hca, "^=mlx5_0:1");
  EXPECT_EQ(with("RINGFENCE_IB_GID_INDEX", "0").ib_gid_index, 0);
  EXPECT_EQ(with("RINGFENCE_IB_TC", "255").ib_traffic_class, 255);
  EXPECT_FALSE(with("RINGFENCE_GPU_DIRECT", "0").gpu_direct);
  EXPECT_EQ(with("RINGFENCE_NODE_SIZES", "3,1").node_sizes, (std::vector{3, 1}));
  EXPECT_EQ(with("RINGFENCE_TOPOLOGY", "a b.xml").topology_file, "a b.xml");
  EXPECT_EQ(with("RINGFENCE_DUMP_DIR", "dumps").dump_directory, "dumps");
  const Settings knobs = with("RINGFENCE_KNOBS", "rma=1,start=18446744073709551615");
  EXPECT_EQ(knobs.knob("start", 7), UINT64_MAX);
  EXPECT_EQ(knobs.knob("part", 7), 7U);
}

TEST_F(SettingsTest, ABadValueIsRefusedWithTheGoodOnes) {
  EXPECT_TRUE(throws(rfInvalidArgument, "RINGFENCE_ALGO is \"rng\"; use auto, ring, tree or direct",
                     [] { with("RINGFENCE_ALGO", "rng"); }));
  const std::vector<std::pair<const char*, std::vector<const char*>>> bad{
      {"RINGFENCE_BACKEND", {"cuda", "{}"}},
      {"RINGFENCE_TIMEOUT", {"0", "-1", "nan", "inf", "1e8", "5s", "5 5"}},
      {"RINGFENCE_LOG", {"1"}},
      {"RINGFENCE_P2P", {"2", "no"}},
      {"RINGFENCE_MAX_BLOCKS", {"0", "65", "4294967297", "1.5"}},
      {"RINGFENCE_NODE_SIZES", {"0", "65", "2,", ",2", "2;2"}},
      {"RINGFENCE_IB_TC", {"256", "high"}},
      {"RINGFENCE_GPU_DIRECT", {"2"}},
      {"NCCL_IB_DISABLE", {"true", "1x"}},
      {"NCCL_IB_HCA", {"mlx5_0:one", "mlx5_0 mlx5_1", "mlx5_0:1;mlx5_1:1", "\"mlx5\""}},
      {"NCCL_IB_GID_INDEX", {"256", "3.0", "99999999999999999999"}},
      {"RINGFENCE_KNOBS", {"rma", "rma=", "rma=-1", "start=18446744073709551616"}}};
  for (const auto& row : bad) {
    for (const char* value : row.second) {
      EXPECT_TRUE(throws(rfInvalidArgument, row.first, [&] { with(row.first, value); })) << value;
    }
  }
}

TEST_F(SettingsTest, BlanksAndLetterCaseChangeNothing) {
  EXPECT_EQ(with("RINGFENCE_BACKEND", " Host\r").backend, rfBackendHost);
  EXPECT_EQ(with("RINGFENCE_ALGO", "\r").algorithm, rfAlgoAuto);
  EXPECT_EQ(with("RINGFENCE_TIMEOUT", "\t5 \r\n").timeout_seconds, 5);
  EXPECT_EQ(with("RINGFENCE_NODE_SIZES", "3, 1\r").node_sizes, (std::vector{3, 1}));
  EXPECT_EQ(with("RINGFENCE_DUMP_DIR", "my dumps\r").dump_directory, "my dumps");
  EXPECT_EQ(with("RINGFENCE_KNOBS", "RMA = 1, Part=512\r").knobs,
            (KnobValues{{"rma", 1}, {"part", 512}}));
}

TEST_F(SettingsTest, AKnobIsRefusedWithItsRangeOrTheKnownNames) {
  for (const Knob& knob : known_knobs()) {
    const auto load = [&](const std::string& value) {
      return with("RINGFENCE_KNOBS", text("{}={}", knob.name, value).c_str()).knob(knob.name, 7);
    };
    EXPECT_EQ(load(std::to_string(knob.least)), knob.least);
    EXPECT_EQ(load(std::to_string(knob.most)), knob.most);
    std::vector<std::string> bad{"-1", "99999999999999999999"};
    if (knob.least != 0) bad.emplace_back("0");
    if (knob.most != UINT64_MAX) bad.push_back(std::to_string(knob.most + knob.unit));
    if (knob.unit != 1) bad.push_back(std::to_string(knob.least + 1));
    const std::string range = text("use {} to {} for {}", knob.least, knob.most, knob.name);
    for (const std::string& value : bad) {
      EXPECT_TRUE(throws(rfInvalidArgument, range, [&] { load(value); })) << value;
    }
  }
  EXPECT_TRUE(throws(rfInvalidArgument, "with these names: packet_limit slot_bytes",
                     [] { with("RINGFENCE_KNOBS", "slots=256"); }));
}

TEST_F(SettingsTest, NcclsVariablesAreReadAsNcclReadsThem) {
  for (const char* on : {"1", "2", "-1", " 1\r"}) EXPECT_FALSE(with("NCCL_IB_DISABLE", on).rdma);
  for (const char* off : {"0", "", "False"}) EXPECT_TRUE(with("NCCL_IB_DISABLE", off).rdma);
  for (const char* tc : {"106", "0x6A", "0152", "+106", " 106\r\n"}) {
    EXPECT_EQ(with("NCCL_IB_TC", tc).ib_traffic_class, 106) << tc;
  }
  EXPECT_EQ(with("NCCL_IB_TC", "-1").ib_traffic_class, std::nullopt);
  EXPECT_EQ(with("NCCL_IB_GID_INDEX", "3").ib_gid_index, 3);
  EXPECT_EQ(with("NCCL_IB_GID_INDEX", "-1").ib_gid_index, std::nullopt);
  EXPECT_EQ(with("NCCL_IB_GID_INDEX", "AUTO").ib_gid_index, std::nullopt);
  EXPECT_EQ(with("NCCL_IB_HCA", "=mlx5_0::0:1, mlx5_1:1,\r").ib_hca, "=mlx5_0::0:1, mlx5_1:1,");
}

TEST_F(SettingsTest, OurVariableHidesNccls) {
  ::setenv("NCCL_IB_GID_INDEX", "bad", 1);
  ::setenv("RINGFENCE_IB_GID_INDEX", "auto", 1);
  ::setenv("NCCL_IB_TC", "8", 1);
  ::setenv("RINGFENCE_IB_TC", "", 1);
  const Settings settings = Settings::load();
  EXPECT_EQ(settings.ib_gid_index, std::nullopt);
  EXPECT_EQ(settings.ib_traffic_class, 8);
}

TEST_F(SettingsTest, AConfigOverridesOnlyWhatItSets) {
  ::setenv("RINGFENCE_ALGO", "ring", 1);
  ::setenv("RINGFENCE_TIMEOUT", "5", 1);
  ::setenv("RINGFENCE_REPRODUCIBLE", "1", 1);
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.algorithm = rfAlgoDirect;
  config.reproducible = -1;
  const Settings settings = Settings::load(&config);
  EXPECT_EQ(settings.algorithm, rfAlgoDirect);
  EXPECT_FALSE(settings.reproducible);
  EXPECT_EQ(settings.timeout_seconds, 5);
}

TEST_F(SettingsTest, ABadConfigFieldIsNamed) {
  const auto refused = [](auto rfConfig_t::* field, auto value, const char* words) {
    rfConfig_t config = RF_CONFIG_INITIALIZER;
    config.*field = value;
    return throws(rfInvalidArgument, words, [&] { Settings::load(&config); });
  };
  EXPECT_TRUE(refused(&rfConfig_t::size, 0U, "config.size is 0"));
  EXPECT_TRUE(refused(&rfConfig_t::size, SIZE_MAX, "config.size"));
  EXPECT_TRUE(refused(&rfConfig_t::backend, rfBackend_t{3}, "config.backend is 3"));
  EXPECT_TRUE(refused(&rfConfig_t::algorithm, rfAlgorithm_t{-1}, "config.algorithm is -1"));
  EXPECT_TRUE(refused(&rfConfig_t::reproducible, 2, "config.reproducible is 2"));
  EXPECT_TRUE(refused(&rfConfig_t::maxBlocks, 65, "config.maxBlocks is 65"));
  EXPECT_TRUE(refused(&rfConfig_t::nonBlocking, 2, "config.nonBlocking is 2"));
  EXPECT_TRUE(refused(&rfConfig_t::peerToPeer, 2, "config.peerToPeer is 2"));
  EXPECT_TRUE(refused(&rfConfig_t::timeoutSeconds, -1.0, "config.timeoutSeconds"));
  EXPECT_TRUE(refused(&rfConfig_t::timeoutSeconds, std::nan(""), "config.timeoutSeconds"));
}

TEST_F(SettingsTest, AnOlderConfigEndsWhereItsSizeSays) {
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  config.peerToPeer = -1;
  EXPECT_FALSE(Settings::load(&config).peer_mapping);
  config.size = 48;
  config.reserved2 = 5;
  EXPECT_TRUE(Settings::load(&config).peer_mapping);
}

TEST_F(SettingsTest, ANewerConfigIsTakenUnlessItSetsANewerField) {
  struct {
    rfConfig_t config = RF_CONFIG_INITIALIZER;
    int64_t later = 0;
  } newer;
  newer.config.size = sizeof newer;
  newer.config.maxBlocks = 3;
  EXPECT_EQ(Settings::load(&newer.config).max_blocks, 3);
  newer.later = 1;
  EXPECT_TRUE(throws(rfUnsupported, "upgrade", [&] { Settings::load(&newer.config); }));
}

TEST_F(SettingsTest, TheEnvironmentsLogLevelWinsOverTheCallers) {
  std::string seen;
  const rfLogFn sink = [](void* context, rfLogLevel_t, const char* message) {
    *static_cast<std::string*>(context) += message;
  };
  set_log(rfLogWarn, sink, &seen);
  log(rfLogWarn, "a{}", 1);
  log(rfLogInfo, "b");
  with("RINGFENCE_LOG", "info");
  log(rfLogInfo, "c");
  with("RINGFENCE_LOG", "off");
  log(rfLogWarn, "d");
  EXPECT_EQ(seen, "a1c");
}

}  // namespace
}  // namespace rf::test
