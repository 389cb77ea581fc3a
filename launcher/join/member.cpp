#include "launcher/join/member.hpp"

#include <csignal>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/plan/stream_plan.hpp"

namespace xrun {
namespace {

constexpr Duration time_between_output_news = 1s;
// The job may go on without this node, and then no outcome comes.
constexpr Duration time_for_outcome = 2s;
// A dismissed agent gives its ranks a short grace period.
constexpr Duration time_for_dismissed_agent = grace_when_orphaned + 3s;

}  // namespace

Member::Member(const Options& options, const Plan& own_node, const Environment& environment,
               AsMember admission)
    : loop_(admission.loop),
      options_(options),
      environment_(environment),
      streams_(own_node.launch.streams),
      console_(loop_, options, 0,
               [this](int status, const std::string& text) {
                 output_status_ = status;
                 if (!text.empty()) console_.say(text);
                 to_launcher(encode(Failure{.status = status, .text = text}));
               }),
      input_reader_(loop_, [this](const std::string& text) { console_.say(text); }),
      keyboard_(loop_, console_, input_reader_,
                {.to_agent = [this](const SpawnFrame& message) { to_agent(encode(message)); },
                 .on_pause = std::bind_front(&Member::pause_deadlines, this)}),
      signals_(loop_, {.end_job = std::bind_front(&Member::interrupt, this),
                       .signal_ranks = [this](int signal) { to_agent(encode(Signal{signal})); },
                       .on_resumed = [this] { keyboard_.note_resize(); },
                       .on_suspending =
                           [this] {
                             keyboard_.restore_modes();
                             console_.prepare_for_suspension();
                           },
                       .on_resized = [this] { resize(); }}),
      launcher_(std::move(admission.launcher)) {
  launcher_->receive(
      [this](const Frame& frame) {
        const auto ending = decode<JobEnded>(frame);
        conclude(ending.status, describe_ending(ending, options_, environment_));
      },
      [this](const std::string& reason) {
        conclude(exit_status::own_failure, fmt::format("lost contact with the launcher on {}: {}",
                                                       options_.torchrun.join->host, reason));
      });
  start_agent(own_node.agent_path, admission.ticket);
}

int Member::run() {
  keyboard_.run_loop();
  if (status_.value_or(0) != 0) return *status_;
  return ending_signal() != 0 ? exit_status::signal_base + ending_signal() : output_status_;
}

void Member::start_agent(const std::string& path, const std::string& ticket) {
  const auto pass_on = [this](std::string_view bytes) {
    if (!bytes.empty()) to_launcher(encode(AgentNews{.errors = std::string(bytes)}));
  };
  agent_process_.emplace(
      loop_,
      StartCommand{
          .name = "xrun-agent", .argv = {path}, .environment = environment_, .on_errors = pass_on},
      ticket, std::bind_front(&Member::agent_ended, this));
  Fd socket = agent_process_->take_input();
  if (!socket) return;
  // If it closes, its process has more to say than the link.
  agent_.emplace(loop_, std::move(socket))
      .receive(std::bind_front(&Member::from_agent, this), [](const std::string&) {});
}

void Member::from_agent(Frame frame) {
  if (keyboard_.hear(frame)) return;
  if (frame.type == AttemptBegan::type) {
    const auto attempt = decode<AttemptBegan>(frame);
    // The agent would have missed a resize while it read its ticket.
    if (streams_.has_terminal() && window_for_ranks(streams_) != streams_.window) resize();
    return console_.begin_attempt(attempt.launch, attempt.node);
  }
  const int64_t cost = output_cost(frame);
  console_.show(take_output(std::move(frame)), [this, cost] { to_agent(encode(Credit{cost})); });
  if (next_output_news_.pending()) return;
  to_launcher(encode(OutputSeen{}));
  next_output_news_.start(time_between_output_news, [] {});
}

// To the launcher, this node's debuggers are like one that has a keyboard elsewhere.
void Member::pause_deadlines(const KeyboardWanted* cause) {
  if (cause == nullptr) return to_agent(encode(KeyboardReturned{cause_of_pause_}));
  cause_of_pause_ = cause->id;
  to_agent(
      encode(KeyboardWanted{cause->id, KeyboardWanted::When::never, cause->host, cause->place}));
}

void Member::resize() {
  console_.note_resize();
  if (streams_.has_terminal()) to_agent(encode(Resize{window_for_ranks(streams_)}));
}

void Member::to_agent(const Frame& frame) {
  if (agent_) agent_->send(frame);
}

void Member::to_launcher(const Frame& frame) {
  if (launcher_) launcher_->send(frame);
}

void Member::agent_ended(const std::string& how) {
  agent_has_ended_ = true;
  keyboard_.end_turns();
  if (agent_process_->exit_code() != 0) {
    to_launcher(encode(AgentNews{.failure = how}));
    const std::string words = agent_process_->last_words();
    wait_for_outcome_.start(time_for_outcome, [this, how, words] {
      conclude(exit_status::own_failure, words.empty() ? how : how + ": " + words);
    });
  } else if (ending_signal() != 0) {
    interrupt(ending_signal(), false);
  }
  finish_if_done();
}

// The agent tells the launcher, which ends the job or goes on without this node.
void Member::interrupt(int signal, bool insisting) {
  to_agent(encode(Stop{insisting ? SIGKILL : signal}));
  if (agent_has_ended_ && !wait_for_outcome_.pending()) {
    wait_for_outcome_.start(time_for_outcome, [this, signal] {
      conclude(exit_status::signal_base + signal, "leaving the job on " + signal_name(signal));
    });
  }
  // Neither a reader who never reads nor a frozen agent may keep xrun alive.
  if (!insisting && limit_.pending()) return;
  const Duration grace = insisting || agent_has_ended_ ? 0s : options_.grace;
  limit_.start(grace + time_for_dismissed_agent, [this] { loop_.stop(); });
}

void Member::conclude(int status, const std::string& text) {
  if (status_) return;
  status_ = status;
  launcher_.reset();
  keyboard_.end_turns();
  if (!text.empty()) console_.say(text);
  to_agent(encode(JobEnded{}));
  await_agent();
  finish_if_done();
}

// An agent may be waiting for its output to be read. One that is frozen is woken by our exit.
void Member::await_agent() {
  wait_for_agent_.start(time_for_dismissed_agent, [this] {
    if (!console_.is_flushed()) return await_agent();
    loop_.stop();
  });
}

void Member::finish_if_done() {
  if (status_ && agent_has_ended_) console_.when_flushed([this] { loop_.stop(); });
}

}  // namespace xrun
