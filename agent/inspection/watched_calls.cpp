#include "agent/inspection/watched_calls.hpp"

#include <algorithm>

#include "common/net/socket.hpp"
#include "rendezvous/protocol/debugger_line.h"

namespace xrun {
namespace {

constexpr int looks_for_descriptions = 20;
constexpr Duration time_between_looks = 20ms;

}  // namespace

WatchedCalls::WatchedCalls(const EventLoop& loop, const std::string& socket_name,
                           const Launch& launch, int job_size, Handlers handlers)
    : loop_(loop),
      launch_(launch),
      job_size_(job_size),
      handlers_(std::move(handlers)),
      ticker_(loop),
      timers_(loop),
      acceptor_(loop, listen_local(socket_name + WATCH_SOCKET_SUFFIX),
                [this](Fd socket) { admit(std::move(socket)); }) {}

void WatchedCalls::admit(Fd socket) {
  if (!peer_is_same_user(socket.get())) return;
  const auto line = arriving_.emplace(arriving_.end(), loop_, std::move(socket));
  line->when_readable([this, line] {
    char first = 0;
    Fd file;
    receive_with_descriptor(line->get(), std::span(&first, 1), file);
    if (first == DEBUGGER_FIRST_BYTE) {
      handlers_.on_debugger(line->release());
      arriving_.erase(line);
      return;
    }
    auto process = WatchedProcess::open(file, pid_of_peer(line->get()), job_size_);
    arriving_.erase(line);
    if (process && handlers_.is_here(process->rank())) take(std::move(process));
  });
}

void WatchedCalls::take(std::unique_ptr<WatchedProcess> process) {
  const auto is_earlier = [&](const auto& other) {
    return other->rank() == process->rank() && other->library() == process->library();
  };
  int first_world = 0;
  for (const auto& other : processes_) {
    if (!is_earlier(other)) continue;
    first_world = std::max(first_world, other->next_world());
    other->check_for_end();
    if (other->is_gone()) other->supersede();
  }
  // Peers may still be in the rank's previous program, but not in the one before that.
  std::erase_if(processes_, [&](const auto& other) {
    return is_earlier(other) && other->is_gone() &&
           (!other->has_groups() || other->next_world() < first_world);
  });
  process->set_first_world(first_world);
  process->pause(is_paused_);
  processes_.push_back(std::move(process));
  pass_on_notes();
  if (ticker_.pending()) return;
  handlers_.on_alarm();
  tick();
}

void WatchedCalls::tick() {
  bool is_news = false;
  for (const auto& process : processes_) {
    is_news |= process->tick({launch_.watched_init_timeout, launch_.watched_stall_timeout});
    if (!process->is_gone() && process->is_stopped_by_tracer())
      handlers_.on_stopped_by_tracer(process->rank(), process->pid());
  }
  if (is_news) handlers_.on_alarm();
  pass_on_notes();
  ticker_.start_at_next_tick(WatchedProcess::tick_length, [this] { tick(); });
}

void WatchedCalls::pause(bool pauses) {
  is_paused_ = pauses;
  for (const auto& process : processes_) process->pause(pauses);
}

void WatchedCalls::pass_on_notes() {
  for (const auto& process : processes_) {
    if (const std::optional<std::string> note = process->take_new_note()) handlers_.on_note(*note);
  }
}

void WatchedCalls::when_described(const Callback& then) {
  for (const auto& process : processes_) {
    process->check_for_end();
    process->ask_for_descriptions();
  }
  await_descriptions(looks_for_descriptions, then);
}

void WatchedCalls::await_descriptions(int looks_left, const Callback& then) {
  if (looks_left == 0 || std::ranges::none_of(processes_, &WatchedProcess::owes_descriptions))
    return then();
  timers_.after(time_between_looks, [=, this] { await_descriptions(looks_left - 1, then); });
}

CallSummary WatchedCalls::look(std::vector<RankStatus>& ranks, std::map<int, pid_t>& callers) {
  std::vector<CallSummary> parts;
  std::map<int, Pace::Rank> paces;
  for (const auto& process : processes_) {
    if (!process->has_groups()) continue;
    process->check_for_end();
    RankStatus& status = *std::ranges::find(ranks, process->rank(), &RankStatus::rank);
    process->describe(parts.emplace_back(process->summary()), status);
    if (!process->is_gone()) callers[status.rank] = process->pid();
    if (const std::optional<Pace::Rank> pace = process->pace()) {
      paces[status.rank] = *pace;
      paces[status.rank].gpus = status.gpus;
    }
  }
  for (const auto& [rank, pace] : paces)
    parts.push_back({.pace = {1, pace.waited_for_all, pace.spread, {pace}}});
  return merge(std::move(parts));
}

}  // namespace xrun
