#include "launcher/status/live/followers.hpp"

#include <algorithm>

#include "common/text/text.hpp"
#include "launcher/status/json.hpp"

namespace xrun {
namespace {

constexpr size_t most_followers = 16;
constexpr int rows_in_pipe = 40;
constexpr Duration first_pause = 500ms;
constexpr Duration longest_pause = 10s;

FollowEnd describe_end(JobSummary job, const Outcome& outcome, bool as_json) {
  job.state = "ended";
  job.note.clear();
  if (as_json) return {std::string(trim(ending_as_json(job, outcome)))};
  return {harmless(fmt::format("job {} ended with status {} after {}{}", job.id, outcome.status,
                               clock_time(job.age),
                               outcome.reason.empty() ? "" : ": " + outcome.reason))};
}

}  // namespace

Duration pause_between_readings(int ranks, Duration last_took) {
  return std::clamp<Duration>(std::max(ranks * 1ms / 2, 10 * last_took), 1s, longest_pause);
}

void Followers::add(std::unique_ptr<Link> link, const FollowRequest& request) {
  if (followers_.size() == most_followers) followers_.pop_front();
  const auto follower = followers_.insert(followers_.end(), {std::move(link), request});
  follower->link->receive(
      [this, follower](const Frame& frame) {
        const auto next = decode<FollowRequest>(frame);
        if (std::exchange(follower->request, next) != next) follower->is_up_to_date = false;
        follower->is_waiting = true;
        serve(*follower);
      },
      [this, follower](const std::string&) { followers_.erase(follower); });
  serve(*follower);
}

void Followers::job_ended(JobSummary job, const Outcome& outcome) {
  if (ending_) return;
  ending_ = {std::move(job), outcome};
  for (Follower& follower : followers_) serve(follower);
}

void Followers::serve(Follower& follower) {
  const FollowRequest& request = follower.request;
  if (ending_)
    return follower.link->send(encode(describe_end(ending_->first, ending_->second, request.json)));
  if (!follower.is_waiting) return;
  if (follower.is_up_to_date || !view_ || (request.json && json_.empty())) return look_if_wanted();
  FollowView reply{.pause = pause_};
  if (request.json) {
    reply.lines = {{json_}};
  } else {
    reply.lines =
        draw_view(*view_, request.rows > 0 ? request.rows : rows_in_pipe, request.columns);
  }
  follower.is_waiting = false;
  follower.is_up_to_date = true;
  follower.link->send(encode(reply));
}

void Followers::look_if_wanted() {
  if (is_looking_ || pause_timer_.pending() || ending_) return;
  if (std::ranges::none_of(followers_, &Follower::is_waiting)) {
    view_.reset();
    json_.clear();
    return;
  }
  is_looking_ = true;
  take_([this, asked = Clock::now()](const Plan& plan, const Snapshot& snapshot) {
    if (!ending_) take_in(plan, snapshot, asked);
    is_looking_ = false;
  });
}

void Followers::take_in(const Plan& plan, const Snapshot& snapshot, Clock::time_point asked) {
  // The first reading has no rates, so it is not shown.
  const bool is_first = asked - std::exchange(last_asked_, asked) > 2 * longest_pause;
  const std::pair attempt(snapshot.job.attempt, snapshot.job.ranks);
  if (std::exchange(attempt_and_size_, attempt) != attempt || is_first) maker_ = {};
  view_ = maker_.next(plan, snapshot, std::chrono::floor<Duration>(asked.time_since_epoch()));
  const auto wants_json = [](const Follower& follower) { return follower.request.json; };
  json_.clear();
  if (std::ranges::any_of(followers_, wants_json) && !is_first)
    json_ = trim(snapshot_as_json(snapshot, &plan, view_->figures));
  if (is_first) view_.reset();

  // Waiting for a silent host is no work.
  const bool all_answered = snapshot.statuses.silent_nodes.empty();
  const auto took = std::chrono::floor<Duration>(Clock::now() - asked);
  pause_ = pause_between_readings(snapshot.job.ranks, all_answered ? took : 0s);
  pause_timer_.start(is_first ? first_pause : pause_, [this] { look_if_wanted(); });
  for (Follower& follower : followers_) {
    follower.is_up_to_date = false;
    serve(follower);
  }
}

}  // namespace xrun
