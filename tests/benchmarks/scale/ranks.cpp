#include "benchmarks/scale/ranks.hpp"
#include "rendezvous/status/exit_details.hpp"

#include <fmt/core.h>

#include <csignal>
#include <numeric>

namespace xrun::simulation {
namespace {

constexpr uint64_t stalled_call = 1'000;
constexpr int fences_in_init = 2;
constexpr int lines_on_stderr = 3;
constexpr size_t line_length = 80;

std::string port_key(int node) { return fmt::format("libxrun/port/{}", node); }
std::string port_value(int node) { return to_bytes(10'000 + node % 50'000); }

std::vector<int> ranks_of(const Ranks::Context& context) {
  std::vector<int> numbers(context.ranks_per_node);
  std::iota(numbers.begin(), numbers.end(), context.node * context.ranks_per_node);
  return numbers;
}

}  // namespace

Ranks::Ranks(Context context, Launch launch)
    : context_(std::move(context)),
      launch_(std::move(launch)),
      rendezvous_(Welcome{{launch_.attempt}, launch_.rank_map, launch_.nodes}, context_.node,
                  ranks_of(context_), context_.children,
                  {context_.to_parent, std::bind_front(&Ranks::to_rank, this)}),
      // No child is silent here, so no query runs out of time.
      relay_(number_of(context_.agent), context_.children, {context_.to_parent, [](auto&&...) {}}) {
  for (const RankMap::Block& block : launch_.rank_map)
    job_size_ += block.nodes * block.per_node * block.rounds;
  if (context_.is_whole) {
    map_ = RankMap::from_blocks(launch_.rank_map);
  } else {
    launch_.agents = std::vector<AgentId>();
  }
  Milestones started;
  for (const int number : ranks_of(context_)) {
    ranks_.push_back({number});
    started.list.push_back({number, number + 1});
  }
  context_.to_parent(encode(started));
}

void Ranks::from_parent(const Frame& frame) {
  switch (frame.type) {
    case FenceRelease::type: return release(frame);
    case StatusQuery::type: return answer_status_query(decode<StatusQuery>(frame));
    case CallQuery::type: {
      const auto query = decode<CallQuery>(frame);
      relay_.begin(query);
      return relay_.answer(query.id, calls());
    }
    case Stop::type:
      for (Rank& rank : ranks_) end_rank(rank, {.signal = decode<Stop>(frame).signal});
      return;
    default:
      if (!rendezvous_.from_parent(frame)) reject_unexpected(frame);
  }
}

bool Ranks::is_over() const { return std::ranges::all_of(ranks_, &Rank::ended); }

// libxrun's logs end with their processes.
void Ranks::send_last_calls() {
  relay_.finish(watched_wait_ ? calls() : CallSummary{.nodes = {node()}});
}

void Ranks::init(int absentee) {
  Milestones joined;
  for (Rank& rank : ranks_) {
    if (rank.number == absentee) continue;
    enter_first_fence(rank);
    joined.list.push_back({rank.number});
  }
  context_.to_parent(encode(joined));
}

// With the keys that docs/protocol.md lists.
void Ranks::enter_first_fence(Rank& rank) {
  const auto ask = [&](const auto& message) {
    rendezvous_.sessions().receive(rank.number, encode(message));
  };
  ask(Join{.rank = rank.number, .attempt = launch_.attempt});
  if (rank.number == 0) {
    ask(Put{"libxrun/token", std::string(16, 't')});
    ask(Put{"libxrun/segment", to_bytes(uint64_t{0})});
  }
  if (&rank == &ranks_.front()) {
    ask(Put{fmt::format("libxrun/memory/{}", node()), fmt::format("xrun-memory-{:024}", node())});
    ask(Put{port_key(node()), port_value(node())});
  }
  ask(Fence{});
}

void Ranks::release(const Frame& frame) {
  if (context_.is_whole) {
    rendezvous_.from_parent(frame);
  } else {
    FenceRelease without_entries;
    WireReader(frame.body).read(without_entries.fence);
    rendezvous_.from_parent(encode(without_entries));
  }
  for (const Rank& rank : ranks_) {
    rendezvous_.sessions().receive(
        rank.number, rank.fences_done < fences_in_init ? encode(Fence{}) : encode(Ready{}));
  }
}

void Ranks::to_rank(RankSessions::Id rank, const Frame& frame) {
  if (frame.type == FenceDone::type) ++ranks_.at(rank - ranks_.front().number).fences_done;
  if (frame.type == Value::type) last_value_ = decode<Value>(frame).value;
}

bool Ranks::has_finished_init() {
  for (int node = 0; node < std::ssize(launch_.nodes); ++node) {
    rendezvous_.sessions().receive(ranks_.front().number, encode(Get{port_key(node)}));
    if (std::exchange(last_value_, {}) != port_value(node)) return false;
  }
  return std::ranges::all_of(ranks_, [&](const Rank& rank) {
    return rendezvous_.phase_of(rank.number) == RankPhase::joined;
  });
}

void Ranks::warn_of_stall(int laggard) {
  const Notice notice{fmt::format("call {}, allreduce", stalled_call),
                      std::string(line_length, 'w'), Notice::Kind::slow_call};
  for (Rank& rank : ranks_) {
    rank.waits = rank.number != laggard;
    if (rank.waits) rendezvous_.sessions().receive(rank.number, encode(notice));
  }
}

// A rank blames its neighbour, which is all that it knows of.
void Ranks::give_up_on_stall(int laggard) {
  for (const Rank& rank : ranks_) {
    if (rank.number == laggard) continue;
    rendezvous_.sessions().receive(rank.number, encode(Abort{{launch_.attempt},
                                                             AbortCause::deadline,
                                                             ranks_.front().number,
                                                             std::string(line_length, 'a')}));
  }
}

void Ranks::see_watched_wait(int laggard, Duration age) {
  for (Rank& rank : ranks_) rank.waits = rank.number != laggard;
  watched_wait_ = age;
  relay_.raise_alarm();
}

void Ranks::see_crash(int culprit) {
  for (Rank& rank : ranks_) {
    if (rank.number == culprit) {
      end_rank(rank, {.signal = SIGSEGV});
    } else {
      rendezvous_.sessions().receive(
          rank.number,
          encode(Abort{
              {launch_.attempt}, AbortCause::peer_left, culprit, std::string(line_length, 'a')}));
    }
  }
}

void Ranks::answer_status_query(const StatusQuery& request) {
  const auto is_here = [this](int rank) {
    return rank >= ranks_.front().number && rank <= ranks_.back().number;
  };
  if (!request.ranks.empty() && std::ranges::none_of(request.ranks, is_here)) return;
  StatusReply reply{.id = request.id, .node = node(), .calls = calls()};
  for (const Rank& rank : ranks_) {
    RankStatus& status =
        reply.ranks.emplace_back(RankStatus{.rank = rank.number,
                                            .phase = rendezvous_.phase_of(rank.number),
                                            .pid = rank.number + 1,
                                            .state = 'S',
                                            .gpus = "0",
                                            .last_line = std::string(line_length, 'o')});
    if (request.wants_stacks && std::ranges::count(request.ranks, rank.number) > 0)
      status.stack.assign(20, std::string(line_length, 's'));
  }
  context_.to_parent(encode(reply));
}

CallSummary Ranks::calls() const {
  const GroupId group = watched_wait_ ? GroupId{"MPI"} : GroupId::of_libxrun(0);
  const uint64_t calls_kept = watched_wait_ ? size_t{watch_recent_calls} : CallLog::recent_calls;
  const Duration age = watched_wait_.value_or(0s);
  std::vector<CallSummary> parts = {{.nodes = {node()}}};
  for (const Rank& rank : ranks_) {
    if (!watched_wait_ && rank.fences_done < fences_in_init) continue;
    Cohort cohort{.group = group,
                  .issued = rank.waits ? stalled_call : stalled_call - 1,
                  .group_size = job_size_,
                  .ranks = {rank.number}};
    for (uint64_t call = cohort.issued + 1 - calls_kept; call <= cohort.issued; ++call)
      cohort.calls.push_back(call_of({.sequence = call, .count = 1024, .kind = Kind::allreduce}));
    CallSummary& own = parts.emplace_back(CallSummary{.cohorts = {cohort}});
    if (watched_wait_) own.pace = {.ranks = 1, .least_waiting = {{rank.number, "0"}}};
    if (!rank.waits) continue;
    Wait& wait = own.waits.emplace_back(
        Wait{group, cohort.calls.back(), watch_blocked, {}, {rank.number}, age, age});
    if (watched_wait_) {
      wait.call.pattern = watch_all;
      own.traffic = {{.library = group.library, .ranks = {rank.number}}};
    } else {
      wait.neighbours = {ranks_.front().number};
    }
  }
  return merge(std::move(parts));
}

void Ranks::end_rank(Rank& rank, ProcessEnd end) {
  if (std::exchange(rank.ended, true)) return;
  const std::vector last_errors(lines_on_stderr, std::string(line_length, 'e'));
  context_.to_parent(encode(ExitDetails{rank.number, "", {last_errors}, end.shell_status()}));
  context_.to_parent(encode(RankEnded{rank.number, end}));
  if (is_over()) context_.on_over();
}

}  // namespace xrun::simulation
