#include "comm/group.hpp"

#include <algorithm>
#include <list>
#include <map>

#include "bootstrap/process.hpp"
#include "comm/engine.hpp"

namespace rf {
namespace {

uint64_t world_of(const Communicator& comm) { return comm.engine().mesh().id(); }

/// A fault that the executor has reported says more than the error that follows from it.
void fail_after_submit(const Communicator& comm, const Error& error) {
  comm.engine().watchdog().collect();
  comm.health().fail(error);
}

}  // namespace

RankError current_rank_error(int rank) {
  try {
    throw;
  } catch (const RankError& error) {
    return error;
  } catch (...) {
    return {rank, current_error()};
  }
}

void call_now(const std::shared_ptr<Communicator>& comm, const Request& request) {
  if (request.is_transfer() || !has_schedule(comm->engine().placement(), request.collective)) {
    Group group;
    group.add(comm, request);
    group.run();
    return;
  }
  Job job;
  std::vector<Job> none;
  comm->prepare(request, job, none);
  const Job* const jobs = &job;
  bool failed = false;
  Submission submission{&comm->engine().executor(), {&jobs, 1}, [&](const Error& error) {
                          failed = true;
                          fail_after_submit(*comm, error);
                        }};
  const std::scoped_lock lock(comm->running());
  Executor::submit({&submission, 1});
  if (failed) throw comm->health().report();
}

void Group::add_thread(const char* name, std::function<void()> work) {
  // A group that is never ended still joins the thread, whose waits are bounded.
  struct Running {
    std::packaged_task<void()> task;
    std::thread thread;
    ~Running() {
      if (thread.joinable()) thread.join();
    }
  };
  const auto running = std::make_shared<Running>();
  running->task = std::packaged_task<void()>(std::move(work));
  add_task([running, over = running->task.get_future().share()] {
    if (running->thread.joinable()) over.get();
  });
  running->thread = start_thread(name, [&task = running->task] { task(); });
}

void Group::add_error(const RankError& error) {
  if (!error_) error_ = error;
}

template <class Body>
void Group::attempt(Communicator& comm, Body body) {
  try {
    body();
  } catch (...) {
    add_error(current_rank_error(comm.health().rank()));
  }
}

void Group::add(const std::shared_ptr<Communicator>& comm, const Request& request) {
  try {
    if (++added_ > kMaxCalls) {
      comm->health().fail({rfInvalidUsage, text("a group may hold {} calls", kMaxCalls)});
    }
    if (request.is_transfer()) {
      const Transfer transfer = comm->prepare_transfer(request);
      auto found = std::ranges::find(send_recvs_, comm, &SendRecv::comm);
      if (found == send_recvs_.end()) found = send_recvs_.insert(found, {comm, {}, {}});
      found->transfers.push_back(transfer);
      if (std::ranges::find(found->streams, request.stream) == found->streams.end()) {
        found->streams.push_back(request.stream);
      }
      return;
    }
    Job job;
    std::vector<Job> send_recvs;
    comm->prepare(request, job, send_recvs);
    calls_.push_back({comm, std::move(job)});
    for (Job& send_recv : send_recvs) calls_.push_back({comm, std::move(send_recv)});
  } catch (...) {
    add_error(current_rank_error(comm->health().rank()));
    throw;
  }
}

void Group::run() {
  for (const std::function<void()>& task : tasks_) {
    try {
      task();
    } catch (...) {
      add_error(current_rank_error(-1));
    }
  }
  run_collectives();
  run_send_recvs();
  if (error_) throw RankError(*error_);
}

/// Each round takes the earliest call that is left, and the next call of every other rank of its
/// communicator, since they wait for each other. Calls that directly follow those join the round.
void Group::run_collectives() {
  struct Waiting {
    uint64_t world;
    std::list<size_t> calls;
  };
  std::map<Communicator*, Waiting> waiting;
  std::vector<size_t> run_of(calls_.size());  // calls of one communicator with no other's between
  for (size_t i = 0; i < calls_.size(); ++i) {
    Communicator& comm = *calls_[i].comm;
    waiting.try_emplace(&comm, Waiting{world_of(comm), {}}).first->second.calls.push_back(i);
    if (i > 0)
      run_of[i] = run_of[i - 1] + (world_of(comm) == world_of(*calls_[i - 1].comm) ? 0 : 1);
  }
  const auto joins = [&](size_t first, size_t next) {
    return run_of[first] == run_of[next] && calls_[first].job.stream == calls_[next].job.stream &&
           calls_[first].job.by_all_ranks && calls_[next].job.by_all_ranks;
  };

  while (!waiting.empty()) {
    const uint64_t world = std::ranges::min_element(waiting, {}, [](const auto& entry) {
                             return entry.second.calls.front();
                           })->second.world;
    size_t each = Submission::kMaxJobs;
    for (const auto& [comm, rank] : waiting) {
      if (rank.world != world) continue;
      size_t count = 1;
      for (auto next = ++rank.calls.begin();
           count < each && next != rank.calls.end() && joins(rank.calls.front(), *next); ++next) {
        ++count;
      }
      each = count;
    }
    std::vector<Share> shares;
    for (auto& [comm, rank] : waiting) {
      if (rank.world != world) continue;
      shares.push_back({comm, {}});
      for (size_t i = 0; i < each; ++i, rank.calls.pop_front()) {
        shares.back().jobs.push_back(&calls_[rank.calls.front()].job);
      }
    }
    std::erase_if(waiting, [](const auto& entry) { return entry.second.calls.empty(); });
    run_side_by_side(std::move(shares));
  }
}

void Group::run_send_recvs() {
  std::list<Job> jobs;
  std::vector<Share> shares;
  for (const SendRecv& send_recv : send_recvs_) {
    Communicator& comm = *send_recv.comm;
    attempt(comm, [&] {
      Job& job = jobs.emplace_back();
      try {
        job.peer_queues = arrange_peer_queues(send_recv.transfers, comm.health().rank());
      } catch (...) {
        comm.fail_with_current();
      }
      job.by_all_ranks = false;
      job.stream = send_recv.streams[0];
      job.other_streams.assign(send_recv.streams.begin() + 1, send_recv.streams.end());
      shares.push_back({&comm, {&job}});
    });
  }
  run_side_by_side(std::move(shares));
}

void Group::run_side_by_side(std::vector<Share> shares) {
  // One order on every rank for launching, and on every thread for locking.
  std::ranges::sort(shares, {}, [](const Share& share) {
    return std::pair(world_of(*share.comm), share.comm->health().rank());
  });
  std::vector<std::unique_lock<std::mutex>> locks;
  std::vector<Submission> submissions;
  std::vector<Communicator*> failed;
  for (const Share& share : shares) {
    attempt(*share.comm, [&] {
      if (share.comm->state() != rfSuccess) {
        for (const Job* job : share.jobs) share.comm->engine().executor().poison(*job);
        share.comm->check();
      }
      locks.emplace_back(share.comm->running());
      submissions.push_back({&share.comm->engine().executor(), share.jobs,
                             [&failed, comm = share.comm](const Error& error) {
                               fail_after_submit(*comm, error);
                               failed.push_back(comm);
                             }});
    });
  }
  Executor::submit(submissions);
  for (Communicator* comm : failed) attempt(*comm, [&] { comm->check(); });
}

}  // namespace rf
