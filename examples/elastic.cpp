// Training that loses a rank, grows back to full size and goes on. Each rank is a process, and the
// first process is the launcher, which starts a replacement. Build it as data_parallel.cpp.
//
//   ./a.out [RANKS]
#include <ringfence/ringfence.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "linear_model.hpp"

namespace {

constexpr int kSteps = 200;
constexpr int kFatalStep = 50;
constexpr int kPreempted = 3;  // the exit status of the rank that is lost

/// How an id reaches the ranks that need it. A cluster would use its launcher's store.
class Store {
 public:
  Store() { must(pipe(ends_) == 0); }
  void put(const rfUniqueId& id, int readers) const {
    while (readers-- > 0) must(write(ends_[1], &id, sizeof id) == sizeof id);
  }
  [[nodiscard]] rfUniqueId take() const {
    rfUniqueId id;
    must(read(ends_[0], &id, sizeof id) == sizeof id);
    return id;
  }

 private:
  static void must(bool worked) {
    if (worked) return;
    std::perror("the store");
    std::exit(1);
  }
  int ends_[2]{};
};

struct State {
  Replica replica;
  int step;
};

struct SetStep {
  State* state;
  int step;
  ANYWHERE void operator()(int /*item*/) const { state->step = step; }
};

class Trainer {
 public:
  Trainer(const Store& store, int size, int ordinal)
      : store_(store), size_(size), device_(ordinal) {
    void* memory = nullptr;
    check(rfMemAllocOn(&memory, sizeof(State), ordinal));
    state_ = static_cast<State*>(memory);
    device_.for_each(kFeatures, Guess{&state_->replica, 0});
    config_.backend = ordinal == RF_DEVICE_HOST ? rfBackendHost : rfBackendGpu;
  }

  void start(int rank) {
    rfUniqueId id;
    if (rank == 0) {
      check(rfGetUniqueId(&id));
      store_.put(id, size_);
    }
    check(rfCommInitRankConfig(&comm_, size_, store_.take(), rank, &config_));
    is_doomed_ = rank == 0;
  }

  void replace() {
    const rfUniqueId id = store_.take();
    check(rfCommGrow(nullptr, size_, &id, size_ - 1, &comm_, &config_));
  }

  bool train() {
    catch_up();
    while (step_ < kSteps) {
      if (is_doomed_ && step_ == kFatalStep) std::_Exit(kPreempted);
      if (try_step()) continue;
      grow_back();
      catch_up();
    }
    return report();
  }

 private:
  /// A failed average is NaN, so the update waits until it is known to be good.
  bool try_step() {
    Replica* replica = &state_->replica;
    device_.for_each(kSamples, Forward{replica});
    device_.for_each(kFeatures, Backward{replica});
    rfResult_t result = rfAllReduce(replica->gradient, replica->gradient, kFeatures, rfFloat32,
                                    rfAvg, comm_, device_.stream());
    device_.synchronize();
    if (result == rfSuccess) check(rfCommGetAsyncError(comm_, &result));
    if (result != rfSuccess) return false;
    device_.for_each(kFeatures, Update{replica});
    ++step_;
    return true;
  }

  void grow_back() {
    rfComm_t survivors = nullptr;
    check(rfCommRecover(comm_, &survivors, nullptr));
    check(rfCommUserRank(survivors, &rank_));
    if (rank_ == 0) {
      int left = 0;
      check(rfCommCount(survivors, &left));
      std::printf("%s\n%d ranks are left\n", rfGetLastError(comm_), left);
      rfUniqueId id;
      check(rfCommGetUniqueId(survivors, &id));
      store_.put(id, 1);
    }
    check(rfCommAbort(comm_));
    check(rfCommGrow(survivors, size_, nullptr, -1, &comm_, nullptr));
    check(rfCommDestroy(survivors));
  }

  /// All take rank 0's state: a newcomer has none, and a survivor may be a step ahead or behind.
  void catch_up() {
    check(rfCommUserRank(comm_, &rank_));
    device_.for_each(kSamples, MakeSample{&state_->replica, rank_});
    device_.for_each(1, SetStep{state_, step_});
    check(rfBcast(state_->replica.weights, kFeatures, rfFloat32, 0, comm_, device_.stream()));
    check(rfBcast(&state_->step, 1, rfInt32, 0, comm_, device_.stream()));
    step_ = device_.read(&state_->step, 1).front();
    if (rank_ == 0) std::printf("%d ranks train from step %d\n", size_, step_);
  }

  bool report() {
    float* weights = state_->replica.weights;
    const std::vector<float> own = device_.read(weights, kFeatures);
    check(rfBcast(weights, kFeatures, rfFloat32, 0, comm_, device_.stream()));
    int same = own == device_.read(weights, kFeatures) ? 1 : 0;
    check(rfCommAgree(comm_, &same));
    if (rank_ == 0) {
      std::printf("%d ranks have %s weights, %.1e away from the true ones\n", size_,
                  same != 0 ? "the same" : "different", distance(own));
    }
    check(rfCommDestroy(comm_));
    check(rfMemFree(state_));
    return same != 0 && distance(own) < 1e-3F;
  }

  const Store& store_;
  int size_;
  Device device_;
  State* state_ = nullptr;
  rfConfig_t config_ = RF_CONFIG_INITIALIZER;
  rfComm_t comm_ = nullptr;
  int rank_ = 0;
  int step_ = 0;
  bool is_doomed_ = false;
};

/// The launcher itself never touches a GPU, since a forked child couldn't then use one.
void launch(const Store& store, int size, int slot, bool is_replacement) {
  if (fork() != 0) return;
  Trainer trainer(store, size, Device::ordinal_for(slot));
  is_replacement ? trainer.replace() : trainer.start(slot);
  std::exit(trainer.train() ? 0 : 1);
}

}  // namespace

int main(int argc, char** argv) {
  const long count = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 4;
  if (count < 2 || count > 64) {
    std::fprintf(stderr, "usage: %s [RANKS], from 2 to 64\n", argv[0]);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const int size = static_cast<int>(count);
  const Store store;
  for (int slot = 0; slot < size; ++slot) launch(store, size, slot, false);

  int outcome = 0;
  for (int status = 0; wait(&status) > 0;) {
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    if (code == kPreempted) {
      launch(store, size, 0, true);
    } else if (code != 0) {
      outcome = code;
    }
  }
  return outcome;
}
