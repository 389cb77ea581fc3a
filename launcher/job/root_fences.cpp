#include "launcher/job/root_fences.hpp"

#include "launcher/diagnosis/calls/stalls.hpp"

namespace xrun {
namespace {

constexpr Duration warn_of_open_fence_after = 10s;
constexpr Duration time_for_last_arrival = 2s;
constexpr Duration tick = 250ms;

}  // namespace

RootFences::RootFences(const Plan& plan, int children, StatusCollector& collector,
                       const RootEffects& effects, Handlers handlers)
    : plan_(plan),
      collector_(collector),
      effects_(effects),
      handlers_(std::move(handlers)),
      children_(children) {}

bool RootFences::open(const FenceId& fence) {
  const bool is_new = gathering_.try_emplace(fence, std::span<int>(), children_).second;
  if (!is_new || aborted_.contains(fence.scope)) return false;
  OpenFence& opened = open_[fence];
  // MPI's later fences, such as MPI_Finalize's, may be hours apart.
  if (fence.scope.is_mpi() && fence.sequence > 0) return true;
  const Duration limit = plan_.launch.init_timeout;
  opened.will_warn = limit == 0s || limit > warn_of_open_fence_after;
  opened.will_give_up = limit > 0s;
  if (std::exchange(counting_, true)) {
    opened.waited = -tick;  // the tick that is under way began without it
  } else {
    effects_.after(tick, [this] { count_time(); });
  }
  return true;
}

// One timer serves all fences, since a program may pass thousands of them in a second.
void RootFences::count_time() {
  if (effects_.is_paused()) return effects_.after(tick, [this] { count_time(); });
  const Duration limit = plan_.launch.init_timeout;
  counting_ = false;
  for (auto& [fence, open] : open_) {
    open.waited += tick;
    if (open.waited >= warn_of_open_fence_after && std::exchange(open.will_warn, false)) {
      ask_who_is_absent(fence, warn_of_open_fence_after, false);
    }
    if (open.waited >= limit && std::exchange(open.will_give_up, false))
      ask_who_is_absent(fence, limit, true);
    counting_ = counting_ || open.will_warn || open.will_give_up;
  }
  if (counting_) effects_.after(tick, [this] { count_time(); });
}

bool RootFences::arrive(FenceArrival arrival) {
  FenceState& state =
      gathering_.try_emplace(arrival.fence, std::span<int>(), children_).first->second;
  state.subtree_arrives(std::move(arrival.entries));
  if (!state.is_complete()) return false;
  const FenceRelease release{arrival.fence, std::move(state.entries())};
  gathering_.erase(arrival.fence);
  open_.erase(arrival.fence);
  effects_.broadcast(encode(release));
  return true;
}

void RootFences::note_absent(const Absent& absent) {
  const auto found = open_.find(absent.fence);
  if (found == open_.end()) return;
  found->second.absent.insert(absent.ranks.begin(), absent.ranks.end());
}

bool RootFences::abort(const Scope& scope) {
  std::erase_if(open_, [&](const auto& each) { return each.first.scope == scope; });
  return aborted_.insert(scope).second;
}

std::optional<std::string_view> RootFences::waiting_call() const {
  if (open_.empty()) return std::nullopt;
  return call_behind(open_.begin()->first);
}

void RootFences::note_handle(const HandleUpdate& update) {
  HandleUpdate& known = handles_[update.fence.scope];
  if (update.departed && (!known.departed || update.fence < known.fence)) known = update;
}

std::optional<Abort> RootFences::desertion() const {
  for (const auto& [fence, open] : open_) {
    const auto found = handles_.find(fence.scope);
    if (found == handles_.end()) continue;
    const auto& [first_missed, departed] = found->second;
    if (!departed || fence < first_missed) continue;
    return Abort{fence.scope, AbortCause::peer_left, *departed,
                 describe_departure(plan_.name_ranks({*departed}), call_behind(fence))};
  }
  return std::nullopt;
}

std::string_view RootFences::call_behind(const FenceId& fence) const {
  if (handles_.contains(fence.scope)) return handle_call_at(fence.sequence);
  if (!fence.scope.is_mpi()) return "xrun_init";
  return fence.sequence == 0 ? "MPI_Init" : "MPI_Init or MPI_Finalize";
}

void RootFences::ask_who_is_absent(const FenceId& fence, Duration waited, bool give_up) {
  if (handlers_.is_ending() || !open_.contains(fence)) return;
  open_[fence].absent.clear();
  effects_.broadcast(encode(AbsenceQuery{fence}));
  // A subtree answers in order, so its calls come after its lists of the absent.
  collector_.take_calls(true, [=, this](const CallSummary& calls) {
    const auto open = open_.find(fence);
    if (handlers_.is_ending() || open == open_.end()) return;
    const WaitGraph graph(plan_, calls);
    const std::vector<int> absent =
        without_victims({open->second.absent.begin(), open->second.absent.end()}, graph);
    const std::vector<int> silent = graph.silent_nodes();
    if (absent.empty() && silent.empty()) {  // the last has just come
      if (give_up)
        effects_.after(time_for_last_arrival,
                       [=, this] { ask_who_is_absent(fence, waited, true); });
      return;
    }
    const WaitReport wait{.awaited = absent.empty() ? "the ranks on " + plan_.name_nodes(silent) +
                                                          ", which does not answer,"
                                                    : plan_.name_ranks(absent),
                          .until = WaitReport::Until::it_calls,
                          .call = std::string(call_behind(fence)),
                          .waited = waited,
                          .setting = "--init-timeout"};
    if (!give_up) return warn_of(plan_, collector_, effects_, wait.as_warning(), absent, false);
    // Before the ranks are stopped.
    take_details(
        plan_, collector_, absent, false, [=, this](const std::vector<std::string>& lines) {
          if (handlers_.is_ending() || !open_.contains(fence)) return;
          handlers_.on_deadline(absent.empty() ? std::nullopt : std::optional(absent.front()),
                                wait.as_failure());
          for (const std::string& line : lines) effects_.say(line);
        });
  });
}

}  // namespace xrun
