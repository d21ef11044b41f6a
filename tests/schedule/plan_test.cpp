#include "plan.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <sstream>

#include "base/error.hpp"
#include "topology/fake_system.hpp"

namespace rf::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class PlanCommand : public testing::Test {
 protected:
  PlanCommand() {
    options_.input = topology_fixture("mesh");  // 5 GPUs, with 50 GB/s for each pair
    options_.size = "100000000";
  }

  [[nodiscard]] std::string output() const {
    std::ostringstream out;
    cli::run_plan(options_, out);
    return out.str();
  }

  template <class Value, class Given>
  std::string refusal(Value cli::PlanOptions::* option, const Given& value) const {
    cli::PlanOptions options = options_;
    options.*option = value;
    std::ostringstream out;
    try {
      cli::run_plan(options, out);
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  }

  cli::PlanOptions options_;
};

TEST_F(PlanCommand, GivesEachLinkOfAMeshTwoFifthsOfAnAllReduce) {
  EXPECT_THAT(output(), AllOf(HasSubstr("algorithm      direct\n"),
                              HasSubstr(": 40000000 bytes at 50.0 GB/s"),
                              HasSubstr("modelled time  804.0 us"),  // and 2 hops of 2 us
                              HasSubstr("limit          800.0 us")));
}

TEST_F(PlanCommand, SharesACallBetweenTheRingsOfANode) {
  options_.input = topology_fixture("ring");  // 6 GPUs, so 10/6 of the call, half each way round
  options_.size = "120000000";
  EXPECT_THAT(output(),
              AllOf(HasSubstr("ring, 2 side by side"), HasSubstr(": 100000000 bytes at 50.0")));
}

TEST_F(PlanCommand, CountsWhatUnevenNodesSendOverTheNetwork) {
  options_.collective = "all_gather";
  options_.node_sizes = {3, 1};
  options_.size = "4M";
  EXPECT_THAT(output(), AllOf(HasSubstr("node 0 sends 3145728 bytes and receives 1048576"),
                              HasSubstr("node 1 sends 1048576 bytes and receives 3145728")));
  options_.format = "json";
  std::string json = output();
  std::erase_if(json, [](char c) { return c == ' ' || c == '\n'; });
  EXPECT_THAT(json, AllOf(HasSubstr(R"({"collective":"AllGather","size":4194304,)"),
                          HasSubstr(R"("nodes":[{"ranks":3,"sent_bytes":3145728,)")));
}

TEST_F(PlanCommand, FollowsTheRoot) {
  options_.collective = "Broadcast";
  options_.node_sizes = {2, 2};
  options_.root = 3;
  EXPECT_THAT(output(), HasSubstr("node 1 sends 100000000 bytes and receives 0"));
}

TEST_F(PlanCommand, ASendToTheNextRankUsesOneLinkOfAMesh) {
  options_.collective = "sendrecv";
  EXPECT_THAT(output(), AllOf(HasSubstr("SendRecv of 100000000 bytes"),
                              HasSubstr(": 100000000 bytes at 50.0 GB/s"),
                              HasSubstr("modelled time  2002.0 us")));
}

TEST_F(PlanCommand, CountsTheCallsThatCrossNodesAsSendsAndReceives) {
  options_.node_sizes = {3, 2};
  options_.size = "500";
  options_.root = 4;
  for (const auto& [collective, line] :
       {std::pair("send_recv", "node 0 sends 500 bytes and receives 500"),
        {"alltoall", "node 0 sends 600 bytes and receives 600"},
        {"alltoallv", "node 1 sends 600 bytes and receives 600"},
        {"gather", "node 0 sends 300 bytes and receives 0"},
        {"scatter", "node 0 sends 0 bytes and receives 300"}}) {
    options_.collective = collective;
    EXPECT_THAT(output(), HasSubstr(line));
  }
}

TEST_F(PlanCommand, ShowsWhatReproducibleCostsANarrowType) {
  options_.nodes = 2;
  options_.type = "bfloat16";
  options_.reproducible = true;
  EXPECT_THAT(output(), HasSubstr("node 0 sends 200000000 bytes and receives 100000000"));
}

TEST_F(PlanCommand, RefusesBadOptionsAndSaysWhatToUse) {
  using Options = cli::PlanOptions;
  EXPECT_THAT(refusal(&Options::collective, "send"), HasSubstr("use AllReduce, Broadcast,"));
  EXPECT_THAT(refusal(&Options::algorithm, "fast"), HasSubstr("use auto, ring, tree or direct"));
  EXPECT_THAT(refusal(&Options::type, ""), HasSubstr("--type"));
  EXPECT_THAT(refusal(&Options::format, "svg"), HasSubstr("use text or json"));
  for (const char* size : {"", "M", "-1", "1.5G", "1X", "1iB", "65T", "99999999999999999999"}) {
    EXPECT_THAT(refusal(&Options::size, size), HasSubstr("use whole bytes up to 64T")) << size;
  }
  EXPECT_THAT(refusal(&Options::root, 5), HasSubstr("--root is 5; use 0 to 4"));
  EXPECT_THAT(refusal(&Options::nodes, 0), HasSubstr("--nodes is 0"));
  EXPECT_THAT(refusal(&Options::nodes, 2000), HasSubstr("ranks is 10000; use 1 to 8192"));
  EXPECT_THAT(refusal(&Options::ranks_per_node, 65), HasSubstr("--ranks-per-node is 65"));
  EXPECT_THAT(refusal(&Options::node_sizes, std::vector{3, 0}), HasSubstr("is 0; use 1 to 64"));
  EXPECT_THAT(refusal(&Options::network_gbps, NAN), HasSubstr("--network-gbytes-per-s is nan"));
  EXPECT_THAT(refusal(&Options::network_latency_us, -1), HasSubstr("--network-latency-us is -1"));
  options_.nodes = 2;
  EXPECT_THAT(refusal(&Options::node_sizes, std::vector{3, 1}), HasSubstr("one or the other"));
}

}  // namespace
}  // namespace rf::test
