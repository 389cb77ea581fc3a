#include "benchmarks/scale/node.hpp"

#include <fmt/core.h>

#include <csignal>

namespace xrun::simulation {
namespace {

constexpr int agent_port = 40'000;
constexpr uint64_t stalled_call = 1'000;
constexpr int fences_in_init = 2;
constexpr int lines_on_stderr = 3;
constexpr size_t line_length = 80;

std::string host_name_of(int node) { return fmt::format("gpu{:06}", node + 1); }

// A container bridge that is the same on every node, a slow network and a fast one.
std::vector<Interface> interfaces_of(int node) {
  const auto address = [host = node + 1](int network) {
    const std::string text =
        fmt::format("10.{}.{}.{}", network + (host >> 16), (host >> 8) & 255, host & 255);
    return IpAddress::parse(text).value();
  };
  return {{"docker0", IpAddress::parse("172.17.0.1").value(), 16},
          {"eth0", address(0), 12, 10'000},
          {"ib0", address(16), 12, 400'000}};
}

std::string port_key(int node) { return fmt::format("libxrun/port/{}", node); }
std::string port_value(int node) { return to_bytes(10'000 + node % 50'000); }

}  // namespace

Node::Node(Network& network, TreeShape tree, int number, int ranks, bool whole)
    : network_(network),
      tree_(tree),
      number_(number),
      whole_(whole),
      uplink_(
          [this](Frame frame) {
            network_.send(number_, tree_.parent_of(number_), std::move(frame));
          },
          [this](Duration, std::function<void()> then) { after_batch_pause_ = std::move(then); }) {
  for (int local = 0; local < ranks; ++local) ranks_.push_back({number * ranks + local});
}

void Node::accept(int caller) { network_.send(number_, caller, encode(Greeting{number_})); }

void Node::receive(int sender, const FramePointer& frame) {
  switch (frame->type) {
    case Greeting::type:
      return sender == root_node ? check_in() : send_up(encode(Attach{AgentId{number_}}));
    case Assignment::type: return take_assignment(decode<Assignment>(*frame));
    case Attach::type:
      children_.push_back(sender);
      return network_.send(number_, sender, encode(Attached{}));
    case Attached::type:
      network_.send(number_, root_node, encode(probe_report_));
      return network_.hang_up(number_, root_node);
    default: break;
  }
  if (sender == tree_.parent_of(number_)) return from_parent(frame);
  unpack(*frame, std::bind_front(&Node::from_child, this));
}

void Node::from_child(const Frame& frame) {
  if (!relay_->from_child(frame) && !rendezvous_->from_child(frame)) send_up(frame);
}

void Node::check_in() {
  CheckIn message{.name_in_scheduler = host_name_of(number_),
                  .port = agent_port,
                  .interfaces = interfaces_of(number_),
                  .gpus = {NodeGpus::Source::cuda_visible_devices}};
  for (size_t gpu = 0; gpu < ranks_.size(); ++gpu)
    message.gpus.tokens.push_back(std::to_string(gpu));
  network_.send(number_, root_node, encode(message));
}

// Probes are not sent. They succeed at once, except at the bridge.
void Node::take_assignment(const Assignment& assignment) {
  for (const Contact& peer : assignment.probes)
    probe_report_.proofs.push_back(
        {peer.node, {peer.interfaces[1].address, peer.interfaces[2].address}});
  probe_report_.held_ports.assign(assignment.ports_to_hold, agent_port + 1);
  if (assignment.parent) return network_.dial(number_, assignment.parent->node);
  network_.send(number_, root_node, encode(probe_report_));
}

void Node::from_parent(const FramePointer& frame) {
  network_.broadcast(number_, children_, frame);
  switch (frame->type) {
    case Launch::type: return launch(*frame);
    case FenceRelease::type: return release(*frame);
    case StatusQuery::type: return answer_status_query(decode<StatusQuery>(*frame));
    case CallQuery::type: return answer_call_query(decode<CallQuery>(*frame));
    case Stop::type:
      uplink_.note_stop(decode<Stop>(*frame));
      for (Rank& rank : ranks_) end_rank(rank, {.signal = decode<Stop>(*frame).signal});
      return;
    default:
      if (!rendezvous_->from_parent(*frame)) reject_unexpected(*frame);
  }
}

void Node::launch(const Frame& frame) {
  rendezvous_.reset();
  watched_wait_.reset();
  uplink_.begin_attempt();
  // No child is silent here, so no query runs out of time.
  relay_.emplace(number_, tree_.child_count(number_),
                 CallRelay::Effects{std::bind_front(&Node::send_up, this), [](auto&&...) {}});
  if (whole_) {
    launch_ = decode<Launch>(frame);
    map_ = RankMap::from_blocks(launch_.rank_map);
  } else {
    WireReader(frame.body).read(launch_.attempt);
  }
  std::vector<int> numbers;
  Milestones started;
  for (Rank& rank : ranks_) {
    rank = {rank.number};
    numbers.push_back(rank.number);
    started.list.push_back({rank.number, rank.number + 1});
  }
  rendezvous_.emplace(Welcome{{launch_.attempt}, launch_.rank_map, launch_.nodes}, number_, numbers,
                      tree_.child_count(number_),
                      RankSessions::Outbox{std::bind_front(&Node::send_up, this),
                                           std::bind_front(&Node::to_rank, this)});
  send_up(encode(started));
}

void Node::init(int absentee) {
  Milestones joined;
  for (Rank& rank : ranks_) {
    if (rank.number == absentee) continue;
    enter_first_fence(rank);
    joined.list.push_back({rank.number});
  }
  send_up(encode(joined));
}

// With the keys that docs/protocol.md lists.
void Node::enter_first_fence(Rank& rank) {
  const auto ask = [&](const auto& message) {
    rendezvous_->sessions().receive(rank.number, encode(message));
  };
  ask(Join{.rank = rank.number, .attempt = launch_.attempt});
  if (rank.number == 0) {
    ask(Put{"libxrun/token", std::string(16, 't')});
    ask(Put{"libxrun/segment", to_bytes(uint64_t{0})});
  }
  if (&rank == &ranks_.front()) {
    ask(Put{fmt::format("libxrun/memory/{}", number_), fmt::format("xrun-memory-{:024}", number_)});
    ask(Put{port_key(number_), port_value(number_)});
  }
  ask(Fence{});
}

void Node::release(const Frame& frame) {
  if (whole_) {
    rendezvous_->from_parent(frame);
  } else {
    FenceRelease without_entries;
    WireReader(frame.body).read(without_entries.fence);
    rendezvous_->from_parent(encode(without_entries));
  }
  for (const Rank& rank : ranks_) {
    rendezvous_->sessions().receive(
        rank.number, rank.fences_done < fences_in_init ? encode(Fence{}) : encode(Ready{}));
  }
}

void Node::to_rank(RankSessions::Id rank, const Frame& frame) {
  if (frame.type == FenceDone::type) ++ranks_.at(rank - ranks_.front().number).fences_done;
  if (frame.type == Value::type) last_value_ = decode<Value>(frame).value;
}

bool Node::has_finished_init() {
  for (int node = 0; whole_ && node < tree_.nodes; ++node) {
    rendezvous_->sessions().receive(ranks_.front().number, encode(Get{port_key(node)}));
    if (std::exchange(last_value_, {}) != port_value(node)) return false;
  }
  return std::ranges::all_of(ranks_, [&](const Rank& rank) {
    return rendezvous_->phase_of(rank.number) == RankPhase::joined;
  });
}

void Node::warn_of_stall(int laggard) {
  const Notice notice{fmt::format("call {}, allreduce", stalled_call),
                      std::string(line_length, 'w'), Notice::Kind::slow_call};
  for (Rank& rank : ranks_) {
    rank.waits = rank.number != laggard;
    if (rank.waits) rendezvous_->sessions().receive(rank.number, encode(notice));
  }
}

// A rank blames its neighbour, which is all that it knows of.
void Node::give_up_on_stall(int laggard) {
  for (const Rank& rank : ranks_) {
    if (rank.number == laggard) continue;
    rendezvous_->sessions().receive(rank.number, encode(Abort{{launch_.attempt},
                                                              AbortCause::deadline,
                                                              ranks_.front().number,
                                                              std::string(line_length, 'a')}));
  }
}

void Node::see_watched_wait(int laggard, Duration age) {
  for (Rank& rank : ranks_) rank.waits = rank.number != laggard;
  watched_wait_ = age;
  relay_->raise_alarm();
}

bool Node::end_batch_pause() {
  const std::function<void()> then = std::exchange(after_batch_pause_, nullptr);
  if (then) then();
  return then != nullptr;
}

void Node::see_crash(int culprit) {
  for (Rank& rank : ranks_) {
    if (rank.number == culprit) {
      end_rank(rank, {.signal = SIGSEGV});
    } else {
      rendezvous_->sessions().receive(
          rank.number,
          encode(Abort{
              {launch_.attempt}, AbortCause::peer_left, culprit, std::string(line_length, 'a')}));
    }
  }
}

void Node::lose_child(int child) {
  std::erase(children_, child);
  send_up(encode(AgentLost{AgentId{child}, "the connection closed"}));
}

void Node::answer_status_query(const StatusQuery& request) {
  const auto is_here = [this](int rank) {
    return rank >= ranks_.front().number && rank <= ranks_.back().number;
  };
  if (!request.ranks.empty() && std::ranges::none_of(request.ranks, is_here)) return;
  StatusReply reply{.id = request.id, .node = number_, .calls = calls()};
  for (const Rank& rank : ranks_) {
    RankStatus& status =
        reply.ranks.emplace_back(RankStatus{.rank = rank.number,
                                            .phase = rendezvous_->phase_of(rank.number),
                                            .pid = rank.number + 1,
                                            .state = 'S',
                                            .gpus = "0",
                                            .last_line = std::string(line_length, 'o')});
    if (request.wants_stacks && std::ranges::count(request.ranks, rank.number) > 0)
      status.stack.assign(20, std::string(line_length, 's'));
  }
  send_up(encode(reply));
}

void Node::answer_call_query(const CallQuery& query) {
  relay_->begin(query);
  relay_->answer(query.id, calls());
}

CallSummary Node::calls() const {
  const GroupId group = watched_wait_ ? GroupId{"MPI"} : GroupId::of_libxrun(0);
  const uint64_t calls_kept = watched_wait_ ? size_t{watch_recent_calls} : CallLog().recent.size();
  const Duration age = watched_wait_.value_or(0s);
  std::vector<CallSummary> parts = {{.nodes = {number_}}};
  for (const Rank& rank : ranks_) {
    if (!watched_wait_ && rank.fences_done < fences_in_init) continue;
    Cohort cohort{.group = group,
                  .issued = rank.waits ? stalled_call : stalled_call - 1,
                  .group_size = tree_.nodes * static_cast<int>(ranks_.size()),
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

void Node::end_rank(Rank& rank, ProcessEnd end) {
  if (std::exchange(rank.ended, true)) return;
  const std::vector last_errors(lines_on_stderr, std::string(line_length, 'e'));
  send_up(encode(ExitDetails{rank.number, "", last_errors}));
  send_up(encode(RankEnded{rank.number, end}));
}

}  // namespace xrun::simulation
