#include "comm/group.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <utility>

#include "bootstrap/process.hpp"
#include "comm/dependencies.hpp"
#include "comm/engine.hpp"
#include "comm/estimate.hpp"

namespace rf {
namespace {

constexpr size_t kUsualTransfers = 16;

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
      if (found == send_recvs_.end()) {
        found = send_recvs_.insert(found, {comm, {}, {}});
        found->transfers.reserve(kUsualTransfers);
      }
      found->transfers.push_back(transfer);
      if (std::ranges::find(found->streams, request.stream) == found->streams.end()) {
        found->streams.push_back(request.stream);
      }
      return;
    }
    Job job;
    std::vector<Job> parts;
    comm->prepare(request, job, parts);
    const auto append = [&](auto& list) {
      list.push_back({comm, std::move(job), !request.send_half});
      for (Job& part : parts) list.push_back({comm, std::move(part), false});
    };
    if (!request.is_one_sided()) return append(calls_);
    append(request.collective == Collective::WaitSignal ? waits_ : puts_);
  } catch (...) {
    add_error(current_rank_error(comm->health().rank()));
    throw;
  }
}

void Group::run_tasks() {
  for (const std::function<void()>& task : tasks_) {
    try {
      task();
    } catch (...) {
      add_error(current_rank_error(-1));
    }
  }
}

void Group::run() {
  run_tasks();
  run_in_turn(puts_);
  run_collectives();
  run_send_recvs();
  run_in_turn(waits_);
  if (error_) throw RankError(*error_);
}

double Group::simulate() {
  run_tasks();
  std::map<Communicator*, double> busy;
  const auto take_back = [&](const auto& list, uint64_t collectives) {
    for (const auto& [comm, job, recorded] : list) {
      busy[comm.get()] += estimate_us(comm->engine(), job);
      if (recorded) comm->take_back(collectives, 1 - collectives);
    }
  };
  take_back(calls_, 1);
  take_back(puts_, 0);
  take_back(waits_, 0);
  for (const SendRecv& send_recv : send_recvs_) {
    busy[send_recv.comm.get()] += estimate_us(send_recv.comm->engine(), {&send_recv.transfers, 1});
    send_recv.comm->take_back(0, send_recv.transfers.size());
  }
  if (error_) throw RankError(*error_);
  double longest = 0;
  for (const auto& [comm, microseconds] : busy) longest = std::max(longest, microseconds);
  return longest;
}

/// Those of a communicator are adjacent.
std::vector<Group::Waiting> Group::sort_by_rank() {
  std::vector<Waiting> ranks;
  auto rank = ranks.end();
  for (size_t i = 0; i < calls_.size(); ++i) {
    Communicator* const comm = calls_[i].comm.get();
    if (rank == ranks.end() || rank->comm != comm)
      rank = std::ranges::find(ranks, comm, &Waiting::comm);
    if (rank == ranks.end()) rank = ranks.insert(rank, {comm, world_of(*comm), {}});
    rank->calls.push_back(i);
  }
  std::ranges::stable_sort(ranks, {}, &Waiting::world);
  return ranks;
}

/// How many of the rank's next calls, among the group's first `limit`, can start together.
size_t Group::count_joinable(const Waiting& rank, size_t limit) const {
  const std::span rest = rank.rest();
  const Job& first = calls_[rest[0]].job;
  size_t count = 0;
  for (; count < std::min(rest.size(), Submission::kMaxJobs) && rest[count] < limit; ++count) {
    const Job& job = calls_[rest[count]].job;
    if (count != 0 && !(job.stream == first.stream && job.by_all_ranks && first.by_all_ranks))
      break;
  }
  return count;
}

/// Peers may have called the communicators in another order, so a round takes the next calls of all
/// of them, up to one that needs another's result. A communicator's ranks wait for each other, so
/// they take equally many, and the one with the earliest call takes at least that. Their
/// stages may differ, as where only one has split a call into halves, so those go first.
void Group::run_collectives() {
  std::vector<Waiting> waiting = sort_by_rank();
  std::vector<size_t> needs(calls_.size());
  if (!waiting.empty() && waiting.front().world != waiting.back().world) {
    std::vector<GroupedJob> jobs(calls_.size());
    for (const Waiting& rank : waiting) {
      void* const stream = calls_[rank.calls[0]].job.stream;
      for (const size_t call : rank.calls) {
        Job& job = calls_[call].job;
        // A change of stream would end the round at another call on each rank.
        if (job.stream != stream) job.other_streams = {std::exchange(job.stream, stream)};
        jobs[call] = {&job, rank.world};
      }
    }
    needs = find_dependencies(jobs);
  }

  for (size_t limit = 0; !waiting.empty();) {
    const auto next_call = [](const Waiting& rank) { return rank.rest()[0]; };
    const Waiting& lead = *std::ranges::min_element(waiting, {}, next_call);
    const uint64_t lead_world = lead.world;
    const size_t earliest = next_call(lead);
    while (limit < calls_.size() && needs[limit] <= earliest) ++limit;
    std::vector<Share> shares;
    for (auto first = waiting.begin(); first != waiting.end();) {
      const bool leads = first->world == lead_world;
      const auto ranks = std::ranges::equal_range(waiting, first->world, {}, &Waiting::world);
      size_t each = SIZE_MAX;
      for (const Waiting& rank : ranks) {
        each = std::min(each, count_joinable(rank, limit));
      }
      first = ranks.end();
      if (each == 0 && !leads) continue;
      const auto at_stage = [&](const Waiting& rank) {
        return calls_[next_call(rank)].job.stage != nullptr;
      };
      const bool only_stages = std::ranges::any_of(ranks, at_stage);
      for (Waiting& rank : ranks) {
        if (only_stages && !at_stage(rank)) continue;
        Share& share = shares.emplace_back(Share{rank.comm, {}});
        for (const size_t call : rank.rest().first(std::max<size_t>(each, 1))) {
          share.jobs.push_back(&calls_[call].job);
        }
        rank.done += share.jobs.size();
      }
    }
    std::erase_if(waiting, [](const Waiting& rank) { return rank.rest().empty(); });
    run_side_by_side(std::move(shares));
  }
}

void Group::run_in_turn(std::span<const Call> calls) {
  for (const Call& call : calls) run_side_by_side({{call.comm.get(), {&call.job}}});
}

void Group::run_send_recvs() {
  std::list<Job> jobs;
  std::vector<Share> shares;
  for (SendRecv& send_recv : send_recvs_) {
    Communicator& comm = *send_recv.comm;
    attempt(comm, [&] {
      Job& job = jobs.emplace_back();
      try {
        job.peer_queues = arrange_peer_queues(std::move(send_recv.transfers), comm.health().rank());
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
