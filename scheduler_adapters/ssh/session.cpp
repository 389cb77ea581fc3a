#include "scheduler_adapters/ssh/session.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <climits>

#include "common/error.hpp"
#include "common/os/lazy_library.hpp"
#include "common/text/duration.hpp"
#include "common/text/text.hpp"

namespace xrun::ssh {
namespace {

// The most output that the server may send ahead of our reading.
constexpr unsigned window_bytes = 128 << 10;

void configure_keepalives(int socket, LIBSSH2_SESSION* session, const HostSettings& settings) {
  const int on = settings.tcp_keep_alive ? 1 : 0;
  setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  // libssh2 does not count unanswered keepalives, so TCP gives up on unacknowledged ones instead.
  const Duration timeout = settings.server_alive_interval * settings.server_alive_count;
  const int milliseconds = static_cast<int>(std::min<int64_t>(timeout.count(), INT_MAX));
  setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
  XRUN_LAZY(ssh2, libssh2_keepalive_config)(session, 0, settings.server_alive_interval.count());
}

// Until a command runs, sshd holds back a small packet while an earlier one is unacknowledged. A
// delayed acknowledgement would stall every login for 40 ms.
void acknowledge_now(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
}

}  // namespace

Session::Session(Fd socket, const IpAddress& address, LoginPlan plan, std::string command,
                 std::string input)
    : socket_(std::move(socket)),
      address_(address),
      plan_(std::move(plan)),
      command_(std::move(command)),
      unsent_input_(std::move(input)) {}

// On a live socket, libssh2 would want to wait for the server before freeing anything.
Session::~Session() { shutdown(socket_.get(), SHUT_RDWR); }

Session::Progress Session::advance() {
  Progress progress;
  try {
    while (complete_step()) step_ = static_cast<Step>(static_cast<int>(step_) + 1);
    progress.next = step_ == Step::running ? serve_command(progress) : awaited();
    acknowledge_now(socket_.get());
  } catch (const std::exception& error) {
    progress.next = Next::ended;
    progress.how_it_ended = diagnostic_of(error);
    progress.turned_away = !server_has_greeted();
  }
  progress.step = step_;
  return progress;
}

bool Session::complete_step() {
  switch (step_) {
    case Step::exchanging_keys: return exchange_keys();
    case Step::logging_in: return log_in();
    case Step::opening_channel: return open_channel();
    case Step::sending_variables: return send_variables();
    case Step::starting_command: return start_command();
    case Step::running: break;
  }
  return false;
}

bool Session::exchange_keys() {
  if (!session_) {
    session_ = make_session();
    limit_algorithms(session_.get(), host_key_algorithms(plan_.host_keys));
  }
  const int result = XRUN_LAZY(ssh2, libssh2_session_handshake)(session_.get(), socket_.get());
  if (!finished(result, "the key exchange failed")) return false;
  size_t size = 0;
  int type = 0;
  const char* blob = XRUN_LAZY(ssh2, libssh2_session_hostkey)(session_.get(), &size, &type);
  if (blob == nullptr) fail(Cause::host_key, "the server showed no host key");
  plan_.check_host_key({std::string(blob, size)}, address_);
  return true;
}

bool Session::log_in() {
  std::vector<Identity>& untried = plan_.identities;
  for (; !untried.empty(); untried.erase(untried.begin())) {
    const int result = offer(untried.front());
    const bool refused = result == LIBSSH2_ERROR_AUTHENTICATION_FAILED ||
                         result == LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED;
    if (refused) continue;
    if (!finished(result, "cannot log in")) return false;
    untried.clear();
    agent_.reset();
    plan_.known_hosts.reset();
    return true;
  }
  fail(Cause::login_refused, "the server accepted no key for the user {}",
       quote(plan_.settings.user));
}

int Session::offer(const Identity& identity) {
  const std::string& user = plan_.settings.user;
  if (identity.in_agent && identity.public_key) {
    if (!agent_) agent_.emplace(session_.get(), plan_.settings.agent_socket);
    return agent_->log_in(user, *identity.public_key);
  }
  // Without the public half, libssh2 would decode the private key again at every call.
  return XRUN_LAZY(ssh2, libssh2_userauth_publickey_frommemory)(
      session_.get(), user.data(), user.size(), identity.public_line.data(),
      identity.public_line.size(), identity.private_key.data(), identity.private_key.size(), "");
}

bool Session::open_channel() {
  constexpr std::string_view type = "session";
  channel_ = XRUN_LAZY(ssh2, libssh2_channel_open_ex)(session_.get(), type.data(), type.size(),
                                                      window_bytes, LIBSSH2_CHANNEL_PACKET_DEFAULT,
                                                      nullptr, 0);
  if (channel_ == nullptr) {
    finished(XRUN_LAZY(ssh2, libssh2_session_last_errno)(session_.get()), "cannot open a channel");
  }
  return channel_ != nullptr;
}

bool Session::send_variables() {
  Environment& unsent = plan_.settings.sent_variables;
  for (; !unsent.empty(); unsent.erase(unsent.begin())) {
    const auto& [name, value] = *unsent.begin();
    const int result = XRUN_LAZY(ssh2, libssh2_channel_setenv_ex)(
        channel_, name.data(), name.size(), value.data(), value.size());
    if (result == LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED) continue;  // not in the server's AcceptEnv
    if (!finished(result, "cannot send the environment")) return false;
  }
  return true;
}

bool Session::start_command() {
  constexpr std::string_view request = "exec";
  const int result = XRUN_LAZY(ssh2, libssh2_channel_process_startup)(
      channel_, request.data(), request.size(), command_.data(), command_.size());
  if (!finished(result, "the server did not start the command")) return false;
  configure_keepalives(socket_.get(), session_.get(), plan_.settings);
  return true;
}

// Reading is also what answers the server's keepalives and requests for new keys.
Session::Next Session::serve_command(Progress& progress) {
  write_input();
  // A packet that is half sent must be completed by the call that began it.
  if (!unsent_input_.empty() && awaited() == Next::await_writable) return Next::await_writable;
  if (read_output(progress.remote_errors)) return Next::go_on;
  // The exit status may follow the end of the output.
  if (XRUN_LAZY(ssh2, libssh2_channel_eof)(channel_) == 1 &&
      finished(XRUN_LAZY(ssh2, libssh2_channel_wait_closed)(channel_),
               "the ssh connection was lost")) {
    progress.how_it_ended = describe_exit();
    if (XRUN_LAZY(ssh2, libssh2_channel_get_exit_status)(channel_) == exit_status::not_found)
      progress.how_it_ended.cause = Cause::cannot_run;
    return Next::ended;
  }
  const Next next = awaited();
  int seconds = 0;
  if (next == Next::await_readable)
    XRUN_LAZY(ssh2, libssh2_keepalive_send)(session_.get(), &seconds);
  progress.keepalive_in = std::chrono::seconds(seconds);
  return next;
}

void Session::write_input() {
  while (!unsent_input_.empty()) {
    const ssize_t sent = XRUN_LAZY(ssh2, libssh2_channel_write_ex)(
        channel_, 0, unsent_input_.data(), unsent_input_.size());
    if (sent == 0 || sent == LIBSSH2_ERROR_EAGAIN) return;
    // After a failure the rest is dropped, and reading tells what became of the command.
    unsent_input_.erase(0, sent > 0 ? sent : std::string::npos);
  }
}

// True when there may be more. One buffer at a time, so that a flood leaves others their turn.
bool Session::read_output(std::string& remote_errors) {
  char buffer[32768];
  const ssize_t discarded =
      XRUN_LAZY(ssh2, libssh2_channel_read_ex)(channel_, 0, buffer, sizeof buffer);
  finished(discarded, "the ssh connection was lost");
  const ssize_t size = XRUN_LAZY(ssh2, libssh2_channel_read_ex)(channel_, SSH_EXTENDED_DATA_STDERR,
                                                                buffer, sizeof buffer);
  if (finished(size, "the ssh connection was lost")) remote_errors.append(buffer, size);
  // Reading one stream may have queued data of the other, which the socket no longer shows.
  unsigned long queued = 0;
  XRUN_LAZY(ssh2, libssh2_channel_window_read_ex)(channel_, &queued, nullptr);
  return discarded > 0 || size > 0 || queued > 0;
}

std::string Session::describe_exit() const {
  char* signal = nullptr;
  XRUN_LAZY(ssh2, libssh2_channel_get_exit_signal)
  (channel_, &signal, nullptr, nullptr, nullptr, nullptr, nullptr);
  if (signal == nullptr) {
    return fmt::format("the remote command exited with status {}",
                       XRUN_LAZY(ssh2, libssh2_channel_get_exit_status)(channel_));
  }
  std::string description = fmt::format("the remote command was killed by SIG{}", signal);
  XRUN_LAZY(ssh2, libssh2_free)(session_.get(), signal);
  return description;
}

bool Session::server_has_greeted() const {
  const char* banner =
      session_ ? XRUN_LAZY(ssh2, libssh2_session_banner_get)(session_.get()) : nullptr;
  return banner != nullptr && std::string_view(banner).starts_with("SSH-");
}

Session::Next Session::awaited() const {
  const int directions = XRUN_LAZY(ssh2, libssh2_session_block_directions)(session_.get());
  return (directions & LIBSSH2_SESSION_BLOCK_OUTBOUND) != 0 ? Next::await_writable
                                                            : Next::await_readable;
}

bool Session::finished(ssize_t result, std::string_view action) const {
  if (result >= 0 || result == LIBSSH2_ERROR_EAGAIN) return result >= 0;
  char* message = nullptr;
  XRUN_LAZY(ssh2, libssh2_session_last_error)(session_.get(), &message, nullptr, 0);
  fail("{} ({})", action, message);
}

}  // namespace xrun::ssh
