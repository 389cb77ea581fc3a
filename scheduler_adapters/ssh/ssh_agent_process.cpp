#include "scheduler_adapters/ssh/ssh_agent_process.hpp"

#include <utility>

#include "common/error.hpp"

namespace xrun::ssh {

SshAgentProcess::SshAgentProcess(const EventLoop& loop, WorkerPool look_ups,
                                 std::shared_ptr<LateNames> late_names, StartCommand command,
                                 std::string input, OnEnd on_end)
    : loop_(loop),
      look_ups_(std::move(look_ups)),
      late_names_(std::move(late_names)),
      command_(std::move(command)),
      input_(std::move(input)),
      on_end_(std::move(on_end)),
      timer_(loop) {
  run_ssh();
}

void SshAgentProcess::cancel() {
  late_names_.reset();
  process_->cancel();
  if (std::exchange(waiting_, {})) timer_.start(0ms, [this] { give_up(); });
}

void SshAgentProcess::run_ssh() {
  process_ = std::make_unique<SpawnedAgentProcess>(
      loop_, command_, input_, std::bind_front(&SshAgentProcess::take_end, this));
}

void SshAgentProcess::take_end(const std::string& how) {
  constexpr int own_failure_of_ssh = 255;
  how_it_ended_ = how;
  // ssh reads its stdin only once it has logged in.
  if (!late_names_ || !process_->exited_without_ticket(own_failure_of_ssh)) return give_up();
  waiting_ = std::make_shared<bool>();
  look_up();
}

void SshAgentProcess::look_up() {
  auto task = [this, loop = loop_, waiting = std::weak_ptr(waiting_), command = command_,
               destination = destination_]() mutable {
    if (waiting.expired()) return;
    if (!destination) destination = direct_destination(std::move(command));
    const Resolution resolution =
        destination ? look_up_host(destination->name, destination->family) : Resolution{};
    loop.post([this, waiting, destination, resolution] {
      if (!waiting.expired()) take_resolution(destination, resolution);
    });
  };
  try {
    look_ups_.run(std::move(task));
  } catch (const Error&) {
    give_up();
  }
}

void SshAgentProcess::take_resolution(std::optional<Destination> destination,
                                      const Resolution& resolution) {
  destination_ = std::move(destination);
  if (!destination_) return give_up();
  if (!resolution.addresses.empty()) {
    // Even at the first look: the name server may have failed for ssh's one question.
    waiting_.reset();
    late_names_.reset();
    return run_ssh();
  }
  if (!late_names_->keep_trying(destination_->name, resolution.problem)) return give_up();
  timer_.start(LateNames::interval, [this] { look_up(); });
}

void SshAgentProcess::give_up() {
  waiting_.reset();
  std::exchange(on_end_, {})(how_it_ended_);
}

}  // namespace xrun::ssh
