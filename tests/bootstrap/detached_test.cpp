#include "bootstrap/detached.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <thread>

#include "bootstrap/meshes.hpp"

// NOLINTBEGIN(concurrency-mt-unsafe): exiting beside a thread is the test
namespace rf::test {
namespace {

void wait_for_the_exit() {
  while (outcome_of(check_not_exiting).code() != rfAborted) std::this_thread::yield();
}

TEST(Detached, TheExitTellsAThreadAndWaitsForItAndForWhatItOwns) {
  ChildRank child([](const rfUniqueId&) {
    const auto leave_slowly = [](void*) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      std::_Exit(7);
    };
    start_detached("test",
                   [owned = std::shared_ptr<void>(nullptr, leave_slowly)] { wait_for_the_exit(); });
    std::exit(0);
  });
  child.start({});
  EXPECT_EQ(child.wait(), 7);
}

TEST(Detached, AForkedChildsExitWaitsForNoneOfItsParents) {
  ChildRank child([](const rfUniqueId&) {
    start_detached("test", wait_for_the_exit);
    const pid_t forked = fork();
    if (forked == 0) alarm(3), std::exit(0);
    int status = 1;
    waitpid(forked, &status, 0);
    std::exit(status == 0 ? 0 : 1);
  });
  child.start({});
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace rf::test
// NOLINTEND(concurrency-mt-unsafe)
