#include "launcher/job/job.hpp"

#include <unistd.h>

#include "common/error.hpp"

namespace xrun {
namespace {

// srun and qrsh do some book-keeping after their tasks have ended.
constexpr Duration time_for_agents_to_end = 10s;
// After the ranks have been killed, for their last output to be read.
constexpr Duration time_to_flush = 3s;
constexpr Duration time_for_last_message = 100ms;
constexpr Duration not_in_this_job = 365 * 24h;
// An agent that gives up by itself has more to say.
constexpr Duration time_for_agents_own_deadline = 3s;
// Whoever signals one agent may be about to signal all.
constexpr Duration time_for_other_signals = 1s;

}  // namespace

Job::Job(const Options& options, const Plan& plan, const Environment& environment)
    : options_(options),
      tree_{plan.ranks.nodes(), options.fanout},
      console_(loop_, options, plan.ranks.size(),
               [this](int status, const std::string& text) {
                 if (state().ending() && !text.empty()) console_.say(text);  // lost output is told
                 end(status, text);
               }),
      input_reader_(loop_,
                    [this](const std::string& text) {
                      if (state().all_ranks_ended()) return restarts_.rule_out(text);
                      end(exit_status::own_failure, text);
                    }),
      input_(plan.launch.may_restart() && !isatty(STDIN_FILENO),
             std::bind_front(&InputReader::read, &input_reader_),
             std::bind_front(&Job::forward_input, this)),
      children_(tree_, root_node,
                {.on_frame = std::bind_front(&Job::from_child, this),
                 .on_fewer = std::bind_front(&Job::conclude_if_done, this)}),
      agents_(loop_),
      startup_(loop_, options, plan, environment, agents_,
               {.say = std::bind_front(&Console::say, &console_),
                .on_failure = [this](int status, const std::string& text) { end(status, text); },
                .on_ready = std::bind_front(&Job::launch, this)}),
      monitor_(loop_, plan, environment, startup_, console_, std::bind_front(&Job::state, this)),
      timers_(loop_),
      scheduler_(loop_, *plan.scheduler, environment),
      giving_up_(loop_) {
  prepare_attempt(plan);
}

int Job::run() {
  watch_signals();
  if (options_.timeout > 0s) after(options_.timeout, [this] { time_out(); });
  try {
    startup_.begin();
  } catch (const Error& error) {
    end(error.status(), error.what());
  }
  loop_.run();
  return final_status_.value_or(state().status());
}

void Job::watch_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // As under nohup, or in a script's background. A job must still be able to be ended.
    if (signal != SIGTERM && is_ignored(signal)) continue;
    signals_.emplace_back(loop_, signal, [this, signal] { interrupt(signal); });
  }
  for (const int signal : {SIGUSR1, SIGUSR2}) {
    signals_.emplace_back(loop_, signal,
                          [this, signal] { children_.broadcast(encode(Signal{signal})); });
  }
  if (!is_ignored(SIGTSTP)) signals_.emplace_back(loop_, SIGTSTP, [this] { suspend(); });
}

void Job::prepare_attempt(Plan next) {
  const int children = TreeShape{next.ranks.nodes(), tree_.fanout}.child_count(root_node);
  RootEffects effects{.broadcast = [this](const Frame& frame) { children_.broadcast(frame); },
                      .say = std::bind_front(&Console::say, &console_)};
  if (next.scheduler->traits.tells_why_job_ends)
    effects.ask_scheduler = std::bind_front(&Job::ask_scheduler, this);
  attempt_.emplace(loop_, std::move(next), children, std::move(effects),
                   [this](int node, const Frame& frame) {
                     to_node(node, encode(Routed{node, frame}));
                   });
}

void Job::launch(const Launch& message, std::vector<std::unique_ptr<Link>> links) {
  phase_ = Phase::running;
  for (int child = 0; child < std::ssize(links); ++child) {
    children_.add(child, std::move(links[child]));
    busy_children_.add(child);
  }
  attempt_->plan.launch = message;
  start_ranks();
}

void Job::start_ranks() {
  for (int child = 0; child < tree_.child_count(root_node); ++child) {
    if (!plan().launch.node_of_agent(child)) busy_children_.remove(child);
  }
  busy_children_.begin_attempt();
  input_.rewind();
  monitor_.attempt_began(plan());
  children_.broadcast(encode(plan().launch));
  if (options_.start_timeout == 0s) return;
  attempt_->timers.after(options_.start_timeout + time_for_agents_own_deadline,
                         [this] { check_start(); });
}

// An agent's own deadline begins only when the launch has reached it.
void Job::check_start() {
  std::vector<int> late = monitor_.nodes_yet_to_start();
  // Those that were lost, or were stopped before all ranks had started, are not waited for.
  std::erase_if(late, [this](int node) {
    const int child = tree_.child_toward(root_node, plan().launch.agent_of(node)).value_or(0);
    return !children_.contains(child) || !busy_children_.contains(child);
  });
  if (late.empty()) return;
  const std::string text =
      fmt::format("gave up after {} (--start-timeout) waiting for {} to start the ranks",
                  format_duration(options_.start_timeout), plan().name_nodes(late));
  if (state().ending()) console_.say(text);
  restarts_.rule_out_silently();
  end(exit_status::deadline, text);
  hurry(options_.grace + time_to_flush);
}

void Job::from_child(int child, Frame frame) {
  if (monitor_.hear(frame)) return;
  if (frame.type == Output::type) {
    state().note_output();
    const int64_t cost = output_cost(frame);
    console_.show(take_output(std::move(frame)),
                  [this, child, cost] { children_.return_credit(child, cost); });
  } else if (frame.type == Routed::type) {
    to_node(decode<Routed>(frame).node, frame);
  } else if (frame.type == InputWanted::type) {
    input_.want();
  } else if (frame.type == Failure::type) {
    take_failure(frame);
  } else if (frame.type == AgentLost::type) {
    take_loss(child, decode<AgentLost>(frame));
  } else if (frame.type == AgentSignalled::type) {
    take_signal_to_agent(decode<AgentSignalled>(frame));
  } else if (frame.type == AttemptDone::type) {
    restarts_.agent_done(child, decode<AttemptDone>(frame));
    busy_children_.finished(child);
    conclude_if_done();
  } else if (!attempt_->stores.receive(frame)) {
    state().from_tree(frame);
  }
}

void Job::to_node(int node, const Frame& frame) {
  if (node < 0 || node >= plan().ranks.nodes()) throw ProtocolError("a message names no node");
  children_.send_toward(plan().launch.agent_of(node), frame);
}

void Job::take_failure(const Frame& frame) {
  const bool was_ending = state().ending();
  state().from_tree(frame);
  const auto failure = decode<Failure>(frame);
  const bool cannot_run =
      failure.status == exit_status::cannot_execute || failure.status == exit_status::not_found;
  // Other failures that come second may be the first one's doing.
  const bool counts = cannot_run || state().ending() != was_ending;
  if (counts && !failure.allows_restart) restarts_.rule_out(was_ending ? failure.text : "");
}

void Job::take_loss(int child, AgentLost lost) {
  const int agent = lost.node;
  const bool had_work = busy_children_.contains(child);
  busy_children_.remove(agent);
  const std::optional<int> node = plan().launch.node_of_agent(agent);
  if (!node) return;  // the job has already gone on without it
  lost.node = *node;
  if (agents_.is_cut_from_parent(agent)) {
    lost.reason +=
        fmt::format("; {} and {} both reach the launcher, but not each other",
                    plan().name_nodes({tree_.parent_of(agent)}), plan().name_nodes({*node}));
  }
  restarts_.agent_lost(agent, plan().describe_loss(lost), had_work);
  if (!had_work) return;
  state().from_tree(encode(lost));
  if (plan().launch.min_ranks > 0) await_lost_ranks(lost);
}

void Job::await_lost_ranks(const AgentLost& lost) {
  const std::string host = plan().name_nodes({lost.node});
  const auto time = time_for_lost_ranks_to_end(lost.how, options_.heartbeat_timeout);
  if (!time) {
    return restarts_.rule_out(
        fmt::format("with --heartbeat-timeout 0, the ranks on {} may never end", host));
  }
  hold_restart(*time);
  if (lost.how != LinkEnd::broken || !restarts_.would_restart(plan(), state().status())) return;
  console_.say(fmt::format("waiting {} for {} to notice and end its ranks (--heartbeat-timeout)",
                           format_duration(*time), host));
}

void Job::take_signal_to_agent(const AgentSignalled& news) {
  const std::optional<int> node = plan().launch.node_of_agent(news.agent);
  if (!node) return;  // the job has already gone on without it
  if (*node < 0 || *node >= plan().ranks.nodes()) throw ProtocolError("a message names no node");
  const std::string text = fmt::format("the agent on {} received {}", plan().name_nodes({*node}),
                                       signal_name(news.signal));
  const bool had_work = news.finished_attempt != plan().launch.attempt;
  restarts_.agent_unfit(news.agent, text, had_work);
  hold_restart(time_for_other_signals);
  if (had_work || state().ending()) state().agent_signalled(news.signal, text);
}

void Job::hold_restart(Duration time) {
  ++restart_holds_;
  after(time, [this] {
    if (--restart_holds_ == 0) conclude_if_done();
  });
}

void Job::ask_scheduler(const RootEffects::OnEnding& on_answer) {
  scheduler_.ask([this, on_answer](const std::optional<SchedulerEnding>& ending) {
    if (ending) restarts_.rule_out_silently();
    on_answer(ending);
  });
}

void Job::forward_input(std::string bytes) {
  const int node = plan().ranks.node_of(plan().launch.input_rank.value_or(0));
  to_node(node, encode(Input{node, std::move(bytes)}));
  if (!input_.has_overflowed()) return;
  restarts_.rule_out(fmt::format("the job has read more of stdin than the {} MiB that xrun keeps",
                                 InputReplay::most_kept >> 20));
}

void Job::conclude_if_done() {
  if (phase_ != Phase::running) return;
  if (!children_.empty() && !(plan().launch.may_restart() && busy_children_.empty())) return;
  state().settle();
  scheduler_.when_answered([this] { conclude(); });
}

void Job::conclude() {
  state().tell_of_kills();
  if (restart_holds_ > 0 && restarts_.would_restart(plan(), state().status())) return;
  monitor_.attempt_ended();
  Restarts::Verdict verdict = restarts_.decide(plan(), state().status(), state().reason());
  if (!verdict.text.empty()) console_.say(verdict.text);
  if (verdict.next) {
    prepare_attempt(std::move(*verdict.next));
    return start_ranks();
  }
  if (verdict.status != 0) final_status_ = verdict.status;
  children_.close_all();
  wind_up();
}

void Job::end(int status, const std::string& text, int signal) {
  restarts_.rule_out(state().ending() ? text : "");
  state().end(status, text, signal);
  if (phase_ == Phase::running && restart_holds_ > 0) conclude_if_done();
  if (phase_ != Phase::starting) return;
  startup_.close();
  phase_ = Phase::winding_up;
  scheduler_.when_answered([this] { wind_up(); });
}

void Job::time_out() {
  restarts_.rule_out(state().ending() ? "the job's time is up (--timeout)" : "");
  if (state().all_ranks_ended()) return;  // a pager may take its time
  const std::string text =
      fmt::format("the job has run for {} (--timeout)", format_duration(options_.timeout));
  if (phase_ != Phase::running || state().ending()) {
    end(exit_status::deadline, text);
    return hurry(options_.grace + time_to_flush);
  }
  // The outcome is settled now, but the ranks are stopped only when they have been looked at.
  state().end(exit_status::deadline, text, SIGTERM, not_in_this_job);
  monitor_.show_ranks([this] {
    children_.broadcast(encode(Stop{SIGTERM}));
    hurry(options_.grace + time_to_flush);
  });
}

void Job::interrupt(int signal) {
  const bool insisting = signal == SIGINT && ending_signal_ != 0;
  if (ending_signal_ == 0) ending_signal_ = signal;
  // The job may be ending without its ranks having been told, as while their stacks are taken.
  if (insisting || state().ending())
    children_.broadcast(encode(Stop{insisting ? SIGKILL : signal}));
  const bool only_output_is_left = phase_ == Phase::winding_up;
  end(exit_status::signal_base + signal, "ending the job on " + signal_name(signal), signal);
  hurry(insisting || only_output_is_left ? time_to_flush : options_.grace + time_to_flush);
}

// Ctrl-Z reaches only the launcher.
void Job::suspend() {
  children_.broadcast(encode(Signal{SIGSTOP}));
  raise(SIGSTOP);
  children_.broadcast(encode(Signal{SIGCONT}));
  if (giving_up_.pending()) hurry(*std::exchange(flush_timeout_, {}));  // the grace begins afresh
}

// A reader who never reads must not keep a job alive that has been told to end.
void Job::hurry(Duration timeout) {
  if (flush_timeout_ && *flush_timeout_ <= timeout) return;
  flush_timeout_ = timeout;
  giving_up_.start(timeout, [this] {
    if (!console_.is_flushed()) console_.say("giving up on output that is not being read");
    children_.close_all();
    agents_.wind_up(0s, [this] { after(time_for_last_message, [this] { loop_.stop(); }); });
  });
}

void Job::wind_up() {
  const bool orderly = phase_ == Phase::running && !restarts_.has_lost_an_agent();
  phase_ = Phase::winding_up;
  startup_.close();
  state().settle();
  for (const std::string& line : state().closing_summary()) console_.say(line);
  agents_.wind_up(orderly ? time_for_agents_to_end : 0s,
                  [this] { console_.when_flushed([this] { loop_.stop(); }); });
}

}  // namespace xrun
