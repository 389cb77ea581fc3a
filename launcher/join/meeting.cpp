#include "launcher/join/meeting.hpp"

#include <unistd.h>

#include <cerrno>

#include "common/error.hpp"
#include "common/os/random.hpp"
#include "common/os/resource_limits.hpp"
#include "common/text/text.hpp"
#include "launcher/io/launcher_signals.hpp"
#include "launcher/join/caller.hpp"
#include "launcher/join/meeting_key.hpp"
#include "launcher/plan/this_machine.hpp"
#include "launcher/plan/torchrun_plan.hpp"

namespace xrun {
namespace {

constexpr Duration warn_of_meeting_after = 10s;

void say_at_once(const std::string& text) {
  if (!text.empty()) write_all(STDERR_FILENO, as_message(text));
}

// An xrun with node rank 0 listens at once. If it cannot tell that the endpoint is its own, it
// calls that too, and so finds either itself or another that thinks it is the launcher.
class Meeting {
 public:
  Meeting(const Options& options, const Plan& own_node, const Environment& environment);

  MeetingOutcome run();

 private:
  bool look_at_endpoint(const std::vector<IpAddress>& addresses);
  void open_reception();
  void begin_calling();
  void take_call(Dialer::Result result);
  void from_launcher(const Frame& frame);
  void start_deadline();
  WaitReport current_wait() const;
  void end_with(decltype(MeetingOutcome::role) role);

  EventLoop loop_;
  const Options& options_;
  const JoinOptions& join_;
  const Environment& environment_;
  std::shared_ptr<MeetingKey> key_;
  JoinRequest request_;
  bool endpoint_is_here_ = false;
  bool port_is_taken_ = false;
  std::unique_ptr<Reception> reception_;
  std::optional<Caller> caller_;
  std::unique_ptr<Link> launcher_;
  Timer warning_{loop_};
  Timer deadline_{loop_};
  MeetingOutcome outcome_;
};

Meeting::Meeting(const Options& options, const Plan& own_node, const Environment& environment)
    : options_(options),
      join_(options.torchrun.join.value()),
      environment_(environment),
      key_(std::make_shared<MeetingKey>(read_meeting_key(options, environment))),
      request_(describe_own_node(own_node, options)),
      outcome_{.key = {key_, &key_->key}} {
  request_.nonce = random_hex(16);
  say_at_once(key_->warning);
}

MeetingOutcome Meeting::run() {
  const LauncherSignals signals(loop_, LauncherSignals::before_the_job());
  warning_.start(warn_of_meeting_after, [this] {
    if (!reception_ || !reception_->participants().has_enough())
      say_at_once(current_wait().as_warning());
  });
  start_deadline();
  try {
    if (look_at_endpoint({})) begin_calling();
    loop_.run();
  } catch (const Error& error) {
    if (reception_) reception_->dismiss({error.status(), error.what()});
    throw;
  }
  auto* launcher = std::get_if<AsLauncher>(&outcome_.role);
  if (launcher != nullptr && join_.stays_open) launcher->reception = std::move(reception_);
  return std::move(outcome_);
}

// Whether the endpoint is still to be called.
bool Meeting::look_at_endpoint(const std::vector<IpAddress>& addresses) {
  ThisMachine machine(environment_);
  const auto is_here = [&](const IpAddress& address) {
    return machine.has(address) || address.network(address.bits()) == address.network(0);
  };
  endpoint_is_here_ = machine.is({join_.host}) || std::ranges::any_of(addresses, is_here);
  const bool is_to_host =
      join_.node_rank ? join_.node_rank == 0 : join_.is_host.value_or(endpoint_is_here_);
  if (is_to_host && !reception_) open_reception();
  return !(reception_ && endpoint_is_here_);
}

void Meeting::open_reception() {
  Fd listener = try_listen_tcp(std::nullopt, {join_.port, join_.port});
  // By another xrun on this machine, if all is well.
  port_is_taken_ = !listener && errno == EADDRINUSE;
  if (port_is_taken_) return;
  if (!listener) fail_with_errno(fmt::format("cannot listen on port {}", join_.port));
  raise_open_file_limit();
  const auto on_complete = [this](std::vector<JoinRequest> requests, auto links) {
    end_with(AsLauncher{std::move(requests), std::make_unique<Members>(loop_, std::move(links))});
  };
  const auto on_own_call = [this] {
    endpoint_is_here_ = true;
    launcher_.reset();
  };
  reception_ =
      std::make_unique<Reception>(loop_, options_, key_->key, std::move(listener), request_,
                                  Reception::Handlers{say_at_once, on_own_call, on_complete});
}

void Meeting::begin_calling() {
  caller_.emplace(loop_, key_->key, join_,
                  Caller::Handlers{std::bind_front(&Meeting::look_at_endpoint, this),
                                   std::bind_front(&Meeting::take_call, this)});
}

void Meeting::take_call(Dialer::Result result) {
  if (result.has_other_key) {
    refuse_input(
        "the xrun at {} has another key than {}; give all nodes the same --key-file, or copy that "
        "host's ~/.xrun/key to the others. If it is another user's job, choose another port",
        join_.endpoint(), quote(key_->path));
  }
  if (!result.link && result.was_accepted && port_is_taken_) {
    fail(Cause::no_free_port, "port {} on {} is taken by another program; choose another",
         join_.port, request_.host);
  }
  if (!result.link) return;
  launcher_ = std::move(result.link);
  launcher_->send(encode(request_));
  launcher_->keep_heartbeat(options_.heartbeat_timeout, Link::Peer::parent);
  // The launcher has a deadline, and says who is missing. If it dies, it may be started again.
  if (!reception_) deadline_.cancel();
  launcher_->receive(std::bind_front(&Meeting::from_launcher, this), [this](const std::string&) {
    launcher_.reset();
    if (!deadline_.pending()) start_deadline();
    begin_calling();
  });
}

void Meeting::from_launcher(const Frame& frame) {
  if (frame.type == Ticket::type) {
    return end_with(AsMember{loop_, std::move(launcher_), frame.body});
  }
  const auto ending = decode<JobEnded>(frame);
  say_at_once(describe_ending(ending, options_, environment_));
  if (reception_) reception_->dismiss(ending);
  end_with(NoJob{ending.status});
}

void Meeting::start_deadline() {
  const NamedLimit limit = options_.time_to_wait_for_first_hosts();
  if (limit.time == 0s) return;
  deadline_.start(limit.time, [this, limit] {
    if (reception_ && reception_->participants().has_enough()) return start_deadline();
    WaitReport wait = current_wait();
    wait.waited = limit.time;
    wait.setting = limit.setting;
    throw Error(exit_status::deadline, wait.as_failure());
  });
}

WaitReport Meeting::current_wait() const {
  const std::string launcher = "the launcher at " + join_.endpoint();
  if (launcher_ && !reception_) {
    return {launcher, WaitReport::Until::it_does, "start the job", "it lacks other nodes"};
  }
  WaitReport wait = reception_ ? reception_->participants().wait()
                               : WaitReport{launcher, WaitReport::Until::it_answers};
  std::vector<std::string> details = {wait.detail};
  if (reception_) {
    wait.call = "at " + join_.endpoint();
    if (!endpoint_is_here_) details.emplace_back("that address does not seem to be this host's");
    const Scheduler& scheduler = *detect_scheduler(environment_);
    if (reception_->participants().size() == 1 && &scheduler != Scheduler::none &&
        !scheduler.is_inside_step(environment_)) {
      details.emplace_back("run xrun on each node, or give no endpoint, and it starts them all");
    }
  } else {
    details.push_back(caller_->problem());
    if (port_is_taken_) details.emplace_back("the port is taken on this host");
    if (endpoint_is_here_ && join_.node_rank > 0) {
      details.emplace_back("that is this host, where node rank 0 must run");
    }
  }
  std::erase(details, "");
  wait.detail = join(details, "; ");
  return wait;
}

void Meeting::end_with(decltype(MeetingOutcome::role) role) {
  outcome_.role = std::move(role);
  loop_.stop();
}

}  // namespace

MeetingOutcome meet(const Options& options, const Plan& own_node, const Environment& environment) {
  return Meeting(options, own_node, environment).run();
}

std::string describe_ending(const JobEnded& ending, const Options& options,
                            const Environment& environment) {
  // A step's tasks print to one place.
  const bool is_repeat =
      ending.was_printed && detect_scheduler(environment)->is_inside_step(environment);
  if (ending.status == 0 || ending.reason.empty() || is_repeat) return "";
  return fmt::format("from the launcher on {}: {}", options.torchrun.join.value().host,
                     ending.reason);
}

}  // namespace xrun
