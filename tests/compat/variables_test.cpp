// NCCL's environment variables and configuration files.
#include <gmock/gmock.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "compat/conf_files.hpp"
#include "compat/environment.hpp"
#include "compat/fixture.hpp"
#include "topology/fake_system.hpp"

namespace nccl {
namespace {

using rf::compat::apply_environment;
using rf::test::FakeSystem;
using testing::ElementsAre;
using testing::ExitedWithCode;
using testing::HasSubstr;

rfConfig_t config_with(const char* name, const char* value) {
  rfConfig_t config = RF_CONFIG_INITIALIZER;
  ::setenv(name, value, 1);
  EXPECT_EQ(apply_environment(config), "");
  return config;
}

/// A loopback port that is kept from other tests. Until `listen`, Ringfence can still take it.
class Port {
 public:
  Port() {
    sockaddr_in address{
        .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof address;
    const int reuse = 1;
    ::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    EXPECT_EQ(::bind(socket_, reinterpret_cast<sockaddr*>(&address), size), 0);
    ::getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
    ::setenv("NCCL_COMM_ID", ("127.0.0.1:" + std::to_string(ntohs(address.sin_port))).c_str(), 1);
  }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { ::close(socket_); }
  void listen() const { EXPECT_EQ(::listen(socket_, 1), 0); }

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM, 0);
};

TEST_F(DropIn, NcclAlgoBindsWhereItChoosesBetweenRingAndTree) {
  for (const auto& [value, wanted] : {std::pair("Ring", rfAlgoRing),
                                      {" tree\r", rfAlgoTree},
                                      {"Ring,Tree", rfAlgoAuto},
                                      {"^NVLS", rfAlgoAuto},
                                      {"^Ring", rfAlgoTree},
                                      {"ring;allreduce:tree", rfAlgoTree},
                                      {"broadcast:ring", rfAlgoAuto}}) {
    EXPECT_EQ(config_with("NCCL_ALGO", value).algorithm, wanted) << value;
  }
  ::setenv("RINGFENCE_ALGO", "direct", 1);
  EXPECT_EQ(config_with("NCCL_ALGO", "Ring").algorithm, rfAlgoAuto);
}

TEST_F(DropIn, NcclAlgoReachesTheCalls) {
  ::setenv("NCCL_ALGO", "Tree", 1);
  on_ranks(2, [](int, Comm comm) {
    sum_of(1, comm);
    rfCommInfo_t info{};
    info.size = sizeof info;
    ASSERT_EQ(rfCommGetInfo(static_cast<rfComm_t>(comm), &info), rfSuccess);
    EXPECT_EQ(info.lastAlgorithm, rfAlgoTree);
  });
}

TEST_F(DropIn, NcclsBlocksAndPeerMappingsAreRead) {
  EXPECT_EQ(config_with("NCCL_MAX_CTAS", "0x10").maxBlocks, 16);
  EXPECT_EQ(config_with("NCCL_MAX_CTAS", "1000").maxBlocks, 64);
  EXPECT_EQ(config_with("NCCL_MAX_CTAS", "-2").maxBlocks, 0);
  EXPECT_EQ(config_with("NCCL_P2P_DISABLE", "1").peerToPeer, -1);
  EXPECT_EQ(config_with("NCCL_P2P_DISABLE", "0").peerToPeer, 0);
}

TEST_F(DropIn, ABadVariableIsNamed) {
  for (const auto& [name, value] : {std::pair("NCCL_ALGO", "fast"),
                                    {"NCCL_ALGO", "sum:ring"},
                                    {"NCCL_MAX_CTAS", "8 or so"},
                                    {"NCCL_P2P_DISABLE", "yes"},
                                    {"NCCL_COMM_ID", "127.0.0.1"},
                                    {"NCCL_COMM_ID", "127.0.0.1:65536"},
                                    {"NCCL_COMM_ID", "::1:5000"}}) {
    ::setenv(name, value, 1);
    Id id{};
    EXPECT_TRUE(gives(kInvalidArgument, ncclGetUniqueId(&id), name)) << value;
    ::unsetenv(name);
  }
}

TEST_F(DropIn, WithNcclCommIdEachRankMakesItsOwnIdAndRankZeroMayComeLast) {
  const Port port;
  on_threads(3, [](int rank) {
    for (int round = 0; round < 3; ++round) {
      if (rank == 0 && round == 0) std::this_thread::sleep_for(std::chrono::milliseconds(200));
      Comm comm = nullptr;
      ASSERT_TRUE(gives(kSuccess, ncclCommInitRank(&comm, 3, new_id(), rank)));
      EXPECT_EQ(sum_of(rank, comm), 3);
      EXPECT_OK(ncclCommDestroy(comm));
    }
  });
}

TEST_F(DropIn, ANamedAddressThatIsSilentOrTakenIsExplained) {
  const Port port;
  ::setenv("RINGFENCE_TIMEOUT", "0.3", 1);
  Comm comm = nullptr;
  EXPECT_TRUE(gives(kRemoteError, ncclCommInitRank(&comm, 2, new_id(), 1), "rank 0 didn't listen"));
  port.listen();
  EXPECT_TRUE(gives(kSystemError, ncclCommInitRank(&comm, 2, new_id(), 0), "a free port"));
}

TEST_F(DropIn, AConfFileAsPeopleSaveItReadsAsACleanOne) {
  FakeSystem files;
  for (const char* content :
       {"NCCL_ALGO=Tree\nNCCL_MAX_CTAS=4\nNCCL_DEBUG=INFO\n",
        "\xef\xbb\xbfNCCL_ALGO=Tree\r\n\r\n# NCCL_MAX_CTAS=9\r\nNCCL_MAX_CTAS=4",
        "  export nccl_algo = \"Tree\" # why\n\tNCCL_MAX_CTAS=4 # few\n"}) {
    SetUp();
    ::setenv("NCCL_DEBUG", "WARN", 1);
    ::setenv("NCCL_CONF_FILE", files.write("/nccl.conf", content).c_str(), 1);
    EXPECT_THAT(rf::compat::load_conf_files(), ElementsAre());
    EXPECT_STREQ(std::getenv("NCCL_ALGO"), "Tree") << content;
    EXPECT_STREQ(std::getenv("NCCL_MAX_CTAS"), "4") << content;
    EXPECT_STREQ(std::getenv("NCCL_DEBUG"), "WARN") << "the environment wins";
  }
}

TEST_F(DropIn, WhatIsWrongWithAConfFileIsNamed) {
  FakeSystem files;
  const auto problems = [](const std::string& path) {
    ::setenv("NCCL_CONF_FILE", path.c_str(), 1);
    return rf::compat::load_conf_files();
  };
  EXPECT_THAT(problems(files.files().locate("/absent")), ElementsAre(HasSubstr("cannot be read")));
  EXPECT_THAT(problems(files.files().locate("/")), ElementsAre(HasSubstr("directory")));
  EXPECT_THAT(problems(files.write("/a", std::string("\xff\xfeN\0", 4))),
              ElementsAre(HasSubstr("UTF-16")));
  EXPECT_THAT(problems(files.write("/a", std::string(2 << 20, '#'))),
              ElementsAre(HasSubstr("over 1 MiB")));
  EXPECT_THAT(problems(files.write("/a", "\nring\n=1\nNCCL_ALGO=Ring")),
              ElementsAre(HasSubstr("line 2 and 1 more")));
  EXPECT_STREQ(std::getenv("NCCL_ALGO"), "Ring");
}

TEST_F(DropIn, TheLogGoesToTheFileThatAConfFileNamesAndListsWhatIsIgnored) {
  const auto print_log = [] {
    FakeSystem files;
    const std::string conf = "NCCL_DEBUG=WARN\nRCCL_X=1\nNCCL_PROTO=LL\nNCCL_DEBUG_FILE=" +
                             files.files().locate("/%h.%p.log");
    ::setenv("NCCL_CONF_FILE", files.write("/conf", conf).c_str(), 1);
    new_id();
    std::array<char, 256> host{};
    ::gethostname(host.data(), host.size() - 1);
    const std::string name =
        std::string(host.data(), std::strcspn(host.data(), ".")) + "." + std::to_string(::getpid());
    std::cerr << "<" << rf::test::contents_of(files.files().locate("/" + name + ".log"));
  };
  EXPECT_EXIT((print_log(), std::_Exit(0)), ExitedWithCode(0),
              "^<ringfence: version[^\n]*\n[^\n]*ignored: [^\n]*NCCL_PROTO, [^\n]*RCCL_X\n$");
}

TEST_F(DropIn, NcclSocketIfnameCountsUnlessRingfencesOwnIsSet) {
  const auto make_id = [](const char* own) {
    ::setenv("NCCL_DEBUG", "WARN", 1);
    ::setenv("NCCL_SOCKET_IFNAME", "=nccl-choice", 1);
    ::setenv("RINGFENCE_SOCKET_IFNAME", own, 1);
    new_id();  // warns of a filter that no interface passes
    std::_Exit(0);
  };
  EXPECT_EXIT(make_id(""), ExitedWithCode(0), "nccl-choice");
  EXPECT_EXIT(make_id("=own-choice"), ExitedWithCode(0), "own-choice");
}

TEST_F(DropIn, NcclDebugSetsWhatIsPrinted) {
  const auto fail_once = [](const char* level) {
    ::setenv("NCCL_DEBUG", level, 1);
    on_ranks(
        1, [](int, Comm comm) { ncclAllReduce(nullptr, nullptr, 8, kInt32, kSum, comm, nullptr); });
    ncclCommCount(nullptr, nullptr);
    std::_Exit(0);
  };
  EXPECT_EXIT(fail_once(""), ExitedWithCode(0), "^ringfence: rank 0: [^\n]*buff[^\n]*\n$");
  EXPECT_EXIT(fail_once("VERSION"), ExitedWithCode(0),
              "^ringfence: version [0-9.]+, in place of NCCL [0-9.]+\n[^\n]*buff[^\n]*\n$");
  EXPECT_EXIT(fail_once("warn"), ExitedWithCode(0),
              "^[^\n]*\n[^\n]*warning: rank 0: [^\n]*buff[^\n]*\n[^\n]*communicator is null\n$");
}

}  // namespace
}  // namespace nccl
