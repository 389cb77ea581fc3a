#include "scheduler_adapters/ssh/libssh2_agent_process.hpp"

#include <fcntl.h>

#include <cerrno>

#include "common/error.hpp"
#include "common/os/random.hpp"

namespace xrun::ssh {
namespace {

constexpr int most_retries = 5;

std::string_view describe(Session::Step step) {
  switch (step) {
    case Session::Step::exchanging_keys: return "exchanging keys with";
    case Session::Step::logging_in: return "logging in to";
    case Session::Step::opening_channel: return "opening a channel to";
    case Session::Step::sending_variables: return "sending the environment to";
    case Session::Step::starting_command: return "starting the command on";
    case Session::Step::running: break;
  }
  return {};
}

}  // namespace

Libssh2AgentProcess::Libssh2AgentProcess(const EventLoop& loop, Workers workers,
                                         std::shared_ptr<UserSetup> setup,
                                         std::shared_ptr<LateNames> late_names,
                                         RemoteCommand remote, OnEnd on_end, OnGiveUp on_give_up)
    : loop_(loop),
      workers_(std::move(workers)),
      late_names_(std::move(late_names)),
      remote_(std::move(remote)),
      on_end_(std::move(on_end)),
      on_give_up_(std::move(on_give_up)),
      waiting_in_("reading the ssh config and keys"),
      timer_(loop) {
  in_background(
      workers_.look_ups,
      [setup = std::move(setup), host = remote_.host] { return setup->plan_for(host); },
      &Libssh2AgentProcess::take_plan);
}

std::string Libssh2AgentProcess::last_words() const {
  return waiting_in_.empty() ? stderr_.last_lines() : waiting_in_;
}

Cause Libssh2AgentProcess::cause() const {
  return cause_ != Cause::other ? cause_ : stderr_.cause();
}

void Libssh2AgentProcess::cancel() {
  if (!on_end_) return;
  disconnect();
  timer_.start(0ms, [this] { std::exchange(on_end_, {})("the ssh session was closed"); });
}

template <typename Work, typename Then>
void Libssh2AgentProcess::in_background(const WorkerPool& pool, Work work, Then then) {
  auto task = [this, loop = loop_, wanted = std::weak_ptr(wanted_), work = std::move(work), then] {
    if (wanted.expired()) return;
    Callback report;
    try {
      report = [this, then, result = work()]() mutable { (this->*then)(std::move(result)); };
    } catch (const std::exception& error) {
      report = [this, how = diagnostic_of(error)] { end(how); };
    }
    loop.post([wanted, report = std::move(report)] {
      if (!wanted.expired()) report();
    });
  };
  try {
    pool.run(std::move(task));
  } catch (const Error& error) {
    // Ending a running job for want of a thread would be worse than a late keepalive.
    if (command_may_have_started_) {
      worker_has_session_ = false;
      timer_.start(1s, [this] { advance(); });
    } else {
      timer_.start(0ms, [this, cause = std::string(error.what())] { end(cause); });
    }
  }
}

void Libssh2AgentProcess::take_plan(LoginPlan plan) {
  plan_ = std::move(plan);
  waiting_in_ = "looking up " + plan_.settings.host_name;
  look_up();
}

void Libssh2AgentProcess::look_up() {
  in_background(
      workers_.look_ups,
      [name = plan_.settings.host_name, family = plan_.settings.address_family] {
        return look_up_host(name, family);
      },
      &Libssh2AgentProcess::take_resolution);
}

void Libssh2AgentProcess::take_resolution(const Resolution& resolution) {
  const auto& [addresses, problem] = resolution;
  looked_up_name_ = true;
  cause_ = addresses.empty() ? Cause::unknown_host : Cause::other;
  if (!addresses.empty()) return connect({addresses.begin(), addresses.end()});
  const std::string& name = plan_.settings.host_name;
  const std::string reason = fmt::format("cannot resolve {}: {}", name, problem);
  if (!late_names_->keep_trying(name, problem)) return end({reason, cause_});
  waiting_in_ = reason;
  timer_.start(LateNames::interval, [this] { look_up(); });
}

void Libssh2AgentProcess::connect(std::deque<IpAddress> addresses) {
  addresses_ = std::move(addresses);
  if (const Duration limit = plan_.settings.connect_timeout; limit > 0ms) {
    timer_.start(limit, [this] { time_out(); });
  }
  connect_to_next_address();
}

void Libssh2AgentProcess::connect_to_next_address() {
  const auto on_failure = [this](int error) {
    if (addresses_.size() == 1) {
      end({fmt::format("cannot connect to {}: {}", address_and_port(), errno_text(error)),
           Cause::host_down});
    } else {
      addresses_.pop_front();
      connect_to_next_address();
    }
  };
  waiting_in_ = "connecting to " + address_and_port();
  Fd socket = begin_connect_tcp(addresses_.front(), plan_.settings.port);
  if (!socket) return on_failure(errno);
  socket_ = std::make_unique<WatchedFd>(loop_, std::move(socket));
  socket_->when_writable([this, on_failure] {
    if (const int error = connect_result(socket_->get())) return on_failure(error);
    begin_session();
  });
}

void Libssh2AgentProcess::time_out() {
  // A worker may be about to start the command, after which it is too late to give up.
  if (worker_has_session_) return timer_.start(10ms, [this] { time_out(); });
  end("ConnectTimeout passed while " + waiting_in_);
}

void Libssh2AgentProcess::begin_session() {
  // The session has a descriptor of its own, since a worker may still use it when we are gone.
  Fd copy(fcntl(socket_->get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return end("cannot copy a socket: " + errno_text(errno));
  session_ = std::make_shared<Session>(std::move(copy), addresses_.front(), plan_, remote_.command,
                                       remote_.input);
  advance();
}

void Libssh2AgentProcess::advance() {
  if (std::exchange(worker_has_session_, true)) return;
  in_background(
      workers_.sessions, [session = session_] { return session->advance(); },
      &Libssh2AgentProcess::take_progress);
}

void Libssh2AgentProcess::take_progress(const Session::Progress& progress) {
  worker_has_session_ = false;
  command_may_have_started_ = progress.step >= Session::Step::starting_command;
  stderr_.append(progress.remote_errors);
  if (progress.turned_away && retries_ < most_retries) return connect_again_later();
  if (progress.next == Session::Next::ended) return end(progress.how_it_ended);

  waiting_in_ = progress.step == Session::Step::running
                    ? ""
                    : fmt::format("{} {}", describe(progress.step), address_and_port());
  if (progress.step > Session::Step::exchanging_keys) {
    timer_.cancel();
    plan_.identities.clear();
    plan_.known_hosts.reset();
  }
  const Callback resume = [this] { advance(); };
  if (progress.keepalive_in > 0s) timer_.start(progress.keepalive_in, resume);
  if (progress.next == Session::Next::await_readable) socket_->when_readable(resume);
  if (progress.next == Session::Next::await_writable) socket_->when_writable(resume);
  if (progress.next == Session::Next::go_on) advance();
}

// sshd drops connections at random while more than MaxStartups are logging in, which happens when
// many host names are one machine.
void Libssh2AgentProcess::connect_again_later() {
  socket_.reset();
  session_.reset();
  const Duration shortest = 50ms * (1 << retries_++);
  const Duration spread = shortest * static_cast<uint8_t>(random_bytes(1)[0]) / 256;
  timer_.start(shortest + spread, [this] { connect(addresses_); });
}

std::string Libssh2AgentProcess::address_and_port() const {
  return fmt::format("{} port {}", addresses_.front().text(), plan_.settings.port);
}

void Libssh2AgentProcess::disconnect() {
  wanted_.reset();
  timer_.cancel();
  // Takes effect at once, even while a worker still holds the session.
  if (socket_) shutdown(socket_->get(), SHUT_RDWR);
  socket_.reset();
  session_.reset();
}

void Libssh2AgentProcess::end(const Diagnostic& how) {
  cause_ = how.cause;
  disconnect();
  waiting_in_.clear();
  const OnEnd on_end = std::exchange(on_end_, {});
  const OnGiveUp on_give_up = std::exchange(on_give_up_, {});
  if (command_may_have_started_) return on_end(how.text);
  on_give_up(how.text, looked_up_name_);
}

}  // namespace xrun::ssh
