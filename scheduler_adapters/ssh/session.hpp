#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "scheduler_adapters/ssh/libssh2_library.hpp"
#include "scheduler_adapters/ssh/user_setup.hpp"

namespace xrun::ssh {

// One remote command over libssh2, from the key exchange to its end. It never waits for the
// server. Any thread may use it, one at a time.
class Session {
 public:
  enum class Step {
    exchanging_keys,
    logging_in,
    opening_channel,
    sending_variables,
    starting_command,  // from here on, the command may have started
    running,
  };
  enum class Next { await_readable, await_writable, go_on, ended };

  struct Progress {
    Step step = Step::exchanging_keys;
    Next next = Next::ended;
    std::string remote_errors;             // new since the last call
    std::chrono::seconds keepalive_in{0};  // when to call again at the latest; 0: never
    Diagnostic how_it_ended;
    bool turned_away = false;  // it ended before the server had introduced itself
  };

  // The command's stdin receives `input` and then stays open as long as the connection.
  Session(Fd socket, const IpAddress& address, LoginPlan plan, std::string command,
          std::string input);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Does all that can be done now. It computes, and may wait for ssh-agent.
  Progress advance();

 private:
  // Each of these is true when its step is complete.
  bool exchange_keys();
  bool log_in();
  bool open_channel();
  bool send_variables();
  bool start_command();
  bool complete_step();

  int offer(const Identity& identity);
  Next serve_command(Progress& progress);
  void write_input();
  bool read_output(std::string& remote_errors);
  std::string describe_exit() const;
  bool server_has_greeted() const;
  Next awaited() const;
  // False when libssh2 has to wait. Throws an Error on failure.
  bool finished(ssize_t result, std::string_view action) const;

  Fd socket_;
  IpAddress address_;
  LoginPlan plan_;
  std::string command_;
  std::string unsent_input_;
  Step step_ = Step::exchanging_keys;
  SessionHandle session_;
  std::optional<KeyAgent> agent_;
  LIBSSH2_CHANNEL* channel_ = nullptr;  // freed with the session
};

}  // namespace xrun::ssh
