#pragma once

#include <deque>
#include <memory>
#include <string>

#include "common/net/resolver.hpp"
#include "common/os/event_loop.hpp"
#include "scheduler_adapters/ssh/late_names.hpp"
#include "scheduler_adapters/ssh/session.hpp"
#include "scheduler_adapters/ssh/worker_pool.hpp"
#include "scheduler_adapters/start/agent_process.hpp"

namespace xrun::ssh {

// Shared by all hosts. They are separate so that slow name look-ups hold up no session.
struct Workers {
  WorkerPool look_ups{32};
  WorkerPool sessions{8};
};

struct RemoteCommand {
  Host host;
  std::string command;
  std::string input;
};

// The loop does all the waiting, and a worker advances the session whenever its socket is ready,
// so neither a silent host nor an idle session holds a thread.
class Libssh2AgentProcess : public AgentProcess {
 public:
  // Takes the place of `on_end` when the command has surely not started. It may destroy the
  // process.
  using OnGiveUp = std::function<void(const std::string& reason, bool looked_up_name)>;

  Libssh2AgentProcess(const EventLoop& loop, Workers workers, std::shared_ptr<UserSetup> setup,
                      std::shared_ptr<LateNames> late_names, RemoteCommand remote, OnEnd on_end,
                      OnGiveUp on_give_up);
  ~Libssh2AgentProcess() override { disconnect(); }

  std::string name() const override { return "libssh2"; }
  std::string last_words() const override;
  Cause cause() const override;
  void cancel() override;

 private:
  // Calls the member function `then`, on the loop, with what `work` returned.
  template <typename Work, typename Then>
  void in_background(const WorkerPool& pool, Work work, Then then);

  void take_plan(LoginPlan plan);
  void look_up();
  void take_resolution(const Resolution& resolution);
  void connect(std::deque<IpAddress> addresses);
  void connect_to_next_address();
  void time_out();
  void begin_session();
  void advance();
  void take_progress(const Session::Progress& progress);
  void connect_again_later();
  std::string address_and_port() const;
  void disconnect();
  void end(const Diagnostic& how);

  EventLoop loop_;
  Workers workers_;
  std::shared_ptr<LateNames> late_names_;
  RemoteCommand remote_;
  OnEnd on_end_;
  OnGiveUp on_give_up_;
  // Workers hold this weakly, and their results are dropped once it is gone.
  std::shared_ptr<bool> wanted_ = std::make_shared<bool>();

  LoginPlan plan_;
  bool looked_up_name_ = false;
  std::deque<IpAddress> addresses_;  // the first is in use
  int retries_ = 0;
  std::unique_ptr<WatchedFd> socket_;
  std::shared_ptr<Session> session_;
  bool worker_has_session_ = false;
  bool command_may_have_started_ = false;
  std::string waiting_in_;
  StderrTail stderr_;
  Cause cause_ = Cause::other;
  Timer timer_;  // for retries and ConnectTimeout, then keepalives, and last for reporting the end
};

}  // namespace xrun::ssh
