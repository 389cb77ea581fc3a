#include "launcher/job/report_recorder.hpp"

namespace xrun {
namespace {

// Somebody is waiting at the keyboard.
constexpr Duration time_for_stacks_on_ctrl_c = 2s;
// Those from the diagnosis of a hang are better than new ones, of ranks that have been told of it.
constexpr Duration lifetime_of_stacks = 2s;
// The sample in which a rank gives up is mixed, and its agent's clock began after ours.
constexpr Duration blur_of_giving_up = 2 * Activity::shortest_interval;

}  // namespace

std::vector<JobState*> ReportRecorder::worlds() const {
  std::vector<JobState*> all = supervisor_.spawned_states();
  all.push_back(&supervisor_.state());
  return all;
}

void ReportRecorder::world_began(const Plan& plan) {
  history_.begin_world(plan.launch.spawn, plan.ranks.size());
  if (plan.launch.spawn > 0) return;
  has_seen_stop_ = false;
  last_stacks_.reset();
  ending_.reset();
}

void ReportRecorder::attempt_ended() {
  has_seen_stop_ = true;
  release_ = nullptr;
  for (const JobState* world : worlds()) {
    WorldHistory& own = history_.world(world->plan().launch.spawn);
    own.culprit = world->culprit();
    own.ending = ending_;
  }
}

// An ending is told to the user, or else is followed by frames at once.
void ReportRecorder::look_for_ending() {
  if (!ending_ && supervisor_.state().ending()) ending_ = timeline_.now();
}

void ReportRecorder::note_message(const std::string& text) {
  look_for_ending();
  history_.add_message(timeline_.now(), text);
}

void ReportRecorder::hear(int spawn, const Frame& frame) {
  look_for_ending();
  // The ranks leave their waits now, though the attempt ends only after the diagnosis.
  if (!ending_ && frame.type == Abort::type && decode<Abort>(frame).cause == AbortCause::deadline)
    ending_ = timeline_.now() - blur_of_giving_up;
  if (frame.type == Activity::type) history_.add(spawn, decode<Activity>(frame));
  if (frame.type != StatusReply::type) return;
  // Whoever asked: those of a warning may be all there is, if a scheduler then ends the job.
  if (history_.add_stacks(spawn, decode<StatusReply>(frame).ranks, timeline_.now()))
    last_stacks_ = timeline_.now();
}

void ReportRecorder::note_last_look(const Snapshot& snapshot) {
  const auto note = [this](const Plan& plan, const RankStatuses& statuses) {
    const auto was_seen = [](const auto& entry) { return entry.second.state != '?'; };
    if (std::ranges::any_of(statuses.ranks, was_seen))
      history_.world(plan.launch.spawn).last_look = rank_table(plan, statuses);
  };
  note(supervisor_.plan(), snapshot.statuses);
  for (const auto& [number, spawn] : snapshot.spawns) note(spawn.plan, spawn.statuses);
}

bool ReportRecorder::keeps_back(const Frame& frame, const TakeSnapshot& take_snapshot,
                                const Callback& release) {
  if (frame.type != Stop::type || std::exchange(has_seen_stop_, true)) return false;
  // A lost host would not answer, and whoever sent another signal will soon send SIGKILL.
  const int status = supervisor_.state().status();
  const bool is_ctrl_c = decode<Stop>(frame).signal == SIGINT;
  const bool has_culprit = std::ranges::any_of(
      worlds(), [](const JobState* each) { return each->culprit().has_value(); });
  if (!is_ctrl_c && !has_culprit && status != exit_status::deadline) return false;

  release_ = std::make_shared<Callback>(release);
  const auto release_once = [this, pending = std::weak_ptr(release_)] {
    if (!pending.expired()) (*std::exchange(release_, nullptr))();
  };
  if (is_ctrl_c) supervisor_.after(time_for_stacks_on_ctrl_c, release_once);
  const bool has_stacks =
      last_stacks_ && timeline_.now() - *last_stacks_ < lifetime_of_stacks && worlds().size() == 1;
  take_snapshot({.wants_stacks = !has_stacks}, [this, release_once](const Snapshot& snapshot) {
    note_last_look(snapshot);
    release_once();
  });
  return true;
}

History ReportRecorder::finish() {
  history_.make_room();
  return std::move(history_);
}

}  // namespace xrun
