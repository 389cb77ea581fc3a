#pragma once

#include <memory>
#include <optional>

#include "common/net/resolver.hpp"
#include "scheduler_adapters/ssh/late_names.hpp"
#include "scheduler_adapters/ssh/ssh_program.hpp"
#include "scheduler_adapters/ssh/worker_pool.hpp"

namespace xrun::ssh {

// The ssh program, with a second try. Its exit status does not tell why it failed to log in, so
// the second try waits until the name that ssh connects to can be resolved.
class SshAgentProcess : public AgentProcess {
 public:
  // Without `late_names` there is no second try.
  SshAgentProcess(const EventLoop& loop, WorkerPool look_ups, std::shared_ptr<LateNames> late_names,
                  StartCommand command, std::string input, OnEnd on_end);

  std::string name() const override { return command_.name; }
  std::string last_words() const override { return process_->last_words(); }
  Cause cause() const override { return process_->cause(); }
  void cancel() override;
  void abandon() override { process_->abandon(); }

 private:
  void run_ssh();
  void take_end(const std::string& how);
  void look_up();
  void take_resolution(std::optional<Destination> destination, const Resolution& resolution);
  void give_up();

  EventLoop loop_;
  WorkerPool look_ups_;
  std::shared_ptr<LateNames> late_names_;
  StartCommand command_;
  std::string input_;
  OnEnd on_end_;

  std::unique_ptr<SpawnedAgentProcess> process_;
  std::string how_it_ended_;
  std::optional<Destination> destination_;
  // Exists between the two tries. Workers hold it weakly, and their results go with it.
  std::shared_ptr<bool> waiting_;
  Timer timer_;
};

}  // namespace xrun::ssh
