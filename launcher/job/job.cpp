#include "launcher/job/job.hpp"

#include <unistd.h>

#include "common/error.hpp"
#include "launcher/membership/elastic_plan.hpp"
#include "launcher/plan/stream_plan.hpp"

namespace xrun {
namespace {

constexpr Duration not_in_this_job = 365 * 24h;
// An agent that gives up by itself has more to say.
constexpr Duration time_for_agents_own_deadline = 3s;

}  // namespace

Job::Job(const Options& options, const Plan& plan, const Environment& environment, Members* members)
    : loop_(members != nullptr ? members->loop() : EventLoop()),
      options_(options),
      members_(members),
      first_(plan),
      at_capacity_(plan_at_capacity(plan, options)),
      console_(loop_, options, members != nullptr ? 0 : plan.ranks.size(),
               [this](int status, const std::string& text) {
                 if (state().ending() && !text.empty()) console_.say(text);  // lost output is told
                 end(status, text);
               }),
      input_reader_(loop_,
                    [this](const std::string& text) {
                      if (state().all_ranks_ended()) return supervisor_.rule_out_restart(text);
                      end(exit_status::own_failure, text);
                    }),
      input_(plan.launch.may_restart() && !isatty(STDIN_FILENO),
             std::bind_front(&InputReader::read, &input_reader_),
             std::bind_front(&Job::forward_input, this)),
      keyboard_(loop_, console_, input_reader_,
                {.to_agent = std::bind_front(&Job::to_agent, this),
                 .on_pause =
                     [this](const KeyboardWanted* cause) {
                       broadcast(encode(DeadlinePause{cause != nullptr}));
                     }}),
      children_({at_capacity_.ranks.nodes(), options.fanout},
                {.on_frame = std::bind_front(&Job::from_child, this),
                 .on_fewer = [this] { supervisor_.link_closed(); }}),
      agents_(loop_),
      late_agents_(loop_, options, environment, console_,
                   {.on_frame = std::bind_front(&Job::from_child, this, AgentId::root),
                    .on_output = [this] { state().note_output(); },
                    .on_loss = [this](int status, const Diagnostic& text) { end(status, text); },
                    .on_fewer = [this] { supervisor_.link_closed(); }}),
      scheduler_(loop_, *plan.scheduler, environment),
      startup_(loop_, options, at_capacity_, environment, agents_, members, startup_handlers()),
      supervisor_(options, plan, at_capacity_, supervisor_effects(plan)),
      monitor_(loop_, plan, environment, startup_, console_, supervisor_),
      recruiter_(loop_, options, environment, supervisor_.roster(), startup_.job_id(),
                 recruiter_handlers()),
      shutdown_(loop_, console_, children_, std::bind_front(&Job::wind_up_agents, this)),
      time_limit_(loop_, options, environment, time_limit_handlers()) {
  if (members_ != nullptr) members_->listen(at_capacity_, member_handlers());
}

Startup::Handlers Job::startup_handlers() {
  Startup::Handlers handlers{
      .say = std::bind_front(&Console::say, &console_),
      .on_failure = [this](int status, const Diagnostic& message) { end(status, message); },
      .on_ready = std::bind_front(&Job::launch, this)};
  if (!first_.launch.is_elastic()) return handlers;
  handlers.may_go_without = std::bind_front(&Supervisor::go_without, &supervisor_);
  handlers.on_orphan = std::bind_front(&Job::take_orphan, this);
  return handlers;
}

Members::Handlers Job::member_handlers() {
  return {.on_output = [this] { monitor_.note_output(); },
          .on_failure = [this](int status, const std::string& text) { end(status, text); }};
}

Recruiter::Handlers Job::recruiter_handlers() {
  const auto take_arrivals = [this](std::map<AgentId, std::unique_ptr<Link>> links) {
    std::vector<AgentId> agents;
    for (auto& [agent, link] : links) children_.add(agents.emplace_back(agent), std::move(link));
    supervisor_.agents_arrived(agents);
  };
  return {.say = std::bind_front(&Console::say, &console_),
          .current_plan = std::bind_front(&Job::plan, this),
          .on_arrived = take_arrivals,
          .on_withdrawn = std::bind_front(&Supervisor::withdraw, &supervisor_),
          .members = member_handlers()};
}

Supervisor::Effects Job::supervisor_effects(const Plan& first) {
  RootEffects root{.broadcast = std::bind_front(&Job::broadcast_when_due, this),
                   .say = [this](const Diagnostic& message) {
                     monitor_.note_message(message);
                     console_.say(message);
                   }};
  root.is_paused = [this] { return keyboard_.pauses_deadlines(); };
  if (first.scheduler->traits.tells_why_job_ends)
    root.ask_scheduler = std::bind_front(&SchedulerQuery::ask, &scheduler_);
  return {
      .root = std::move(root),
      .make_timers =
          [this] { return std::bind_front(&TimerSet::after, std::make_shared<TimerSet>(loop_)); },
      .to_agent = std::bind_front(&ChildLinks::send_toward, &children_),
      .has_links = [this] { return !children_.empty(); },
      .is_cut_from_parent =
          [this](AgentId agent) { return agents_.is_cut_from_parent(number_of(agent)); },
      .when_scheduler_has_answered = std::bind_front(&SchedulerQuery::when_answered, &scheduler_),
      .on_attempt_start = [this] { attempt_started(); },
      .on_attempt_end =
          [this] {
            keyboard_.end_turns();
            monitor_.attempt_ended();
            time_limit_.attempt_ended();
          },
      .on_job_end = [this] { shut_down(); },
      .spawns = {.to_agent =
                     [this](const SpawnFrame& message) {
                       if (message.frame.type == SpawnLaunch::type) resize();
                       to_agent(message);
                     },
                 .start_agents =
                     [this](const Plan& job, const std::vector<Host>& hosts, auto on_done) {
                       late_agents_.start(job, supervisor_.roster(), hosts, std::move(on_done));
                     },
                 .on_spawn = std::bind_front(&JobMonitor::spawn_began, &monitor_),
                 .job_id = startup_.job_id()},
      .has_late_agents = std::bind_front(&LateAgents::any, &late_agents_),
      .adopt = std::bind_front(&Job::adopt, this),
      .on_gone = std::bind_front(&Job::let_go, this)};
}

TimeLimit::Handlers Job::time_limit_handlers() {
  return {.say = std::bind_front(&Console::say, &console_),
          .broadcast = std::bind_front(&Job::broadcast, this),
          .ranks_are_at_work =
              [this] {
                return !supervisor_.is_between_attempts() && !state().ending() &&
                       !state().all_ranks_ended();
              },
          .awaits_restart = [this] { return supervisor_.awaits_restart(); },
          .has_killed_a_rank = [this](int signal) { return state().has_rank_killed_by(signal); },
          .rule_out_restarts = [this](const auto& why) { supervisor_.rule_out_restart(why); },
          .end_job = [this](int status, const std::string& text) { end(status, text); }};
}

void Job::serve_driver(Fd socket) {
  driver_.emplace(loop_, std::move(socket), supervisor_, [this] {
    if (ending_signal() == 0) raise(SIGTERM);
  });
}

void Job::broadcast(const Frame& frame) {
  children_.broadcast(frame);
  late_agents_.broadcast(frame);
  if (frame.type == Stop::type) keyboard_.end_turns();
}

void Job::to_agent(const SpawnFrame& message) {
  const Frame frame = encode(message);
  if (!late_agents_.send(message.agent, frame)) children_.send_toward(message.agent, frame);
}

// Also before each launch, for the agents that have come since the last resize.
void Job::resize() {
  console_.note_resize();
  const StreamSetup& streams = first_.launch.streams;
  if (streams.has_terminal()) broadcast(encode(Resize{window_for_ranks(streams)}));
}

// A Stop may have to wait for a checkpoint, or for the ranks' stacks.
void Job::broadcast_when_due(const Frame& frame) {
  if (time_limit_.keeps_back(frame)) return;
  if (frame.type != Stop::type || time_limit_.has_warned_ranks()) return broadcast(frame);
  const auto release = [this, frame] {
    broadcast(frame);
    shutdown_.restart_limit();
  };
  if (!monitor_.keeps_back(frame, release)) broadcast(frame);
}

int Job::run() {
  signals_.emplace(loop_,
                   LauncherSignals::Handlers{
                       .end_job = std::bind_front(&Job::interrupt, this),
                       .signal_ranks = [this](int signal) { broadcast(encode(Signal{signal})); },
                       .on_resumed =
                           [this] {
                             shutdown_.restart_limit();
                             keyboard_.note_resize();
                           },
                       .on_suspending =
                           [this] {
                             keyboard_.restore_modes();
                             console_.prepare_for_suspension();
                           },
                       .on_resized = [this] { resize(); }});
  if (options_.timeout > 0s) timeout_.start(options_.timeout, [this] { time_out(); });
  try {
    time_limit_.begin();
    startup_.begin();
  } catch (const Error& error) {
    end(error.status(), diagnostic_of(error));
  }
  keyboard_.run_loop();
  monitor_.job_ended();
  return supervisor_.status();
}

void Job::launch(StartedAgents started) {
  phase_ = Phase::running;
  for (auto& [child, link] : started.links) children_.add(child, std::move(link));
  recruiter_.begin(first_);
  supervisor_.start(started);
}

void Job::take_orphan(AgentId agent, std::unique_ptr<Link> link) {
  link->keep_heartbeat(options_.heartbeat_timeout, Link::Peer::child);
  link->receive(reject_unexpected, [this, agent](const std::string&) { orphans_.erase(agent); });
  orphans_[agent] = std::move(link);
  supervisor_.orphan_called(agent);
}

bool Job::adopt(AgentId orphan) {
  auto call = orphans_.extract(orphan);
  if (call.empty()) return false;
  call.mapped()->send(encode(Attached{}));
  children_.add(orphan, std::move(call.mapped()));
  return true;
}

void Job::let_go(AgentId agent, Removal why) {
  orphans_.erase(agent);
  recruiter_.note_departure(agent, why != Removal::withdrawn);
  // In the other cases, the node's own xrun knows more.
  if (members_ == nullptr || why != Removal::refused) return;
  const JobEnded ending{
      exit_status::own_failure,
      "the job goes on without this node: " + supervisor_.roster()[agent].fault.value().text,
      false};
  if (number_of(agent) < at_capacity_.ranks.nodes()) members_->dismiss(number_of(agent), ending);
  recruiter_.dismiss_member(agent, ending);
}

void Job::attempt_started() {
  input_.rewind();
  resize();
  const Launch& launch = plan().launch;
  if (members_ == nullptr) {
    console_.begin_attempt(launch, std::nullopt);
  } else if (const std::optional<int> own_node = launch.node_of_agent(AgentId{0})) {
    console_.begin_attempt(launch, own_node);
  }
  monitor_.attempt_began(plan());
  time_limit_.attempt_began();
  if (options_.start_timeout == 0s) return;
  supervisor_.after(options_.start_timeout + time_for_agents_own_deadline,
                    [this] { check_start(); });
}

// An agent's own deadline begins only when the launch has reached it.
void Job::check_start() {
  std::vector<int> late = monitor_.nodes_yet_to_start();
  // Those that were lost, or were stopped before all ranks had started, are not waited for.
  std::erase_if(late, [this](int node) { return !supervisor_.is_busy(node); });
  if (late.empty()) return;
  const WaitReport wait{.awaited = plan().name_nodes(late),
                        .until = WaitReport::Until::it_does,
                        .call = "start the ranks",
                        .waited = options_.start_timeout,
                        .setting = "--start-timeout"};
  const std::string text = wait.as_failure();
  if (state().ending()) console_.say(text);
  supervisor_.restarts().rule_out_silently();
  end(exit_status::deadline, {text, Cause::host_down});
  shutdown_.limit(options_.grace);
}

void Job::from_child(AgentId child, Frame frame) {
  if (monitor_.hear(frame) || keyboard_.hear(frame)) return;
  if (frame.type == Output::type) {
    state().note_output();
    const int64_t cost = output_cost(frame);
    console_.show(take_output(std::move(frame)),
                  [this, child, cost] { children_.return_credit(child, cost); });
  } else if (frame.type == InputWanted::type) {
    input_.want();
  } else if (frame.type == DriverMessage::type && driver_) {
    driver_->ask(std::move(frame));
  } else {
    supervisor_.from_child(child, frame);
  }
}

void Job::forward_input(std::string bytes) {
  if (bytes.ends_with('\n')) console_.note_typed_line();
  const int node = plan().ranks.node_of(plan().launch.input_rank.value_or(0));
  supervisor_.to_node(node, encode(Input{node, std::move(bytes)}));
  if (!input_.has_overflowed()) return;
  supervisor_.rule_out_restart(
      fmt::format("the job has read more of stdin than the {} MiB that xrun keeps",
                  InputReplay::most_kept >> 20));
}

void Job::end(int status, const Diagnostic& message, int signal) {
  time_limit_.release_stop();
  supervisor_.end(status, message, signal);
  if (phase_ != Phase::starting) return;
  startup_.close();
  phase_ = Phase::shutting_down;
  scheduler_.when_answered([this] { shut_down(); });
}

void Job::time_out() {
  if (const Duration paused = keyboard_.take_time_paused(); paused > 0s)
    return timeout_.start(paused, [this] { time_out(); });
  const char* time_is_up = "the job's time is up (--timeout)";
  if (supervisor_.restarts().is_planned()) end(exit_status::deadline, time_is_up);
  if (state().ending() || !supervisor_.is_between_attempts())
    supervisor_.rule_out_restart(state().ending() ? time_is_up : "");
  if (state().all_ranks_ended()) return;  // a pager may take its time
  const std::string text =
      fmt::format("the job has run for {} (--timeout)", format_duration(options_.timeout));
  if (phase_ != Phase::running || state().ending() || supervisor_.is_between_attempts()) {
    end(exit_status::deadline, text);
    return shutdown_.limit(options_.grace);
  }
  // The outcome is settled now, but the ranks are stopped only when they have been looked at.
  state().end(exit_status::deadline, text, SIGTERM, not_in_this_job);
  monitor_.show_ranks([this] {
    broadcast(encode(Stop{SIGTERM}));
    shutdown_.limit(options_.grace);
  });
}

void Job::interrupt(int signal, bool insisting) {
  time_limit_.interrupted(signal);
  // The job may be ending without its ranks having been told, as while their stacks are taken.
  if (insisting || state().ending()) broadcast(encode(Stop{insisting ? SIGKILL : signal}));
  const bool only_output_is_left = phase_ == Phase::shutting_down;
  end(exit_status::signal_base + signal, "ending the job on " + signal_name(signal), signal);
  shutdown_.limit(insisting || only_output_is_left ? 0s : options_.grace);
}

void Job::shut_down() {
  const bool orderly = phase_ == Phase::running && !supervisor_.restarts().has_lost_an_agent();
  phase_ = Phase::shutting_down;
  // Otherwise the agents further down would call us as orphans.
  if (first_.launch.is_elastic()) children_.broadcast(encode(Dismissal{}));
  children_.close_all();
  orphans_.clear();
  startup_.close();
  state().settle();
  console_.finish_live_rows();
  for (const std::string& line : state().closing_summary()) console_.say(line);
  monitor_.job_ended();
  on_closing_();
  const JobEnded ending{time_limit_.status_for_members(supervisor_.status()), supervisor_.reason()};
  if (members_ != nullptr) members_->dismiss(ending);
  recruiter_.close(ending);
  shutdown_.begin(orderly);
}

void Job::wind_up_agents(Duration timeout, const Callback& on_done) {
  const Callback count_one = after_calls(2, on_done);
  agents_.wind_up(timeout, count_one);
  recruiter_.wind_up(timeout, count_one);
}

}  // namespace xrun
