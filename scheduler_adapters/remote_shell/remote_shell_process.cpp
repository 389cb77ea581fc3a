#include "scheduler_adapters/remote_shell/remote_shell_process.hpp"

#include <utility>

#include "rendezvous/protocol/ticket.hpp"

namespace xrun {
namespace {

StartCommand allowing_ticket_call(StartCommand command, const std::string& ticket) {
  command.argv.emplace_back(ticket_call_flag);
  command.argv.push_back(ticket_call_terms(parse_ticket(ticket)));
  command.keeps_output = true;
  return command;
}

}  // namespace

RemoteShellProcess::RemoteShellProcess(const EventLoop& loop, StartCommand command,
                                       const std::string& ticket, OnEnd on_end)
    : on_end_(std::move(on_end)),
      process_(loop, allowing_ticket_call(std::move(command), ticket), ticket,
               std::bind_front(&RemoteShellProcess::take_end, this)),
      call_(loop, ticket, [this] { RemoteShellProcess::cancel(); }) {
  if (Fd output = process_.take_output()) {
    output_.emplace(loop, std::move(output));
    watch_output();
  }
}

std::string RemoteShellProcess::last_words() const {
  if (call_.failure().empty()) return process_.last_words();
  return fmt::format(
      "cannot reach the agent at {}; let it pass stdin on, as `kubectl exec -i` does, or open some "
      "ports and give them as --port-range",
      call_.failure());
}

Cause RemoteShellProcess::cause() const {
  return call_.failure().empty() ? process_.cause() : Cause::unreachable;
}

void RemoteShellProcess::cancel() {
  output_.reset();
  call_.hang_up();
  process_.cancel();
}

void RemoteShellProcess::watch_output() {
  output_->when_readable([this] {
    char buffer[16384];
    const std::optional<size_t> size = read_available(output_->get(), buffer, sizeof buffer);
    if (size) call_.take_output({buffer, *size});
    if (size != 0) watch_output();
  });
}

void RemoteShellProcess::take_end(const std::string& how) {
  const OnEnd on_end = std::move(on_end_);
  if (!call_.failure().empty()) return on_end(name() + " drops stdin, so xrun must call the agent");
  on_end(process_.exit_code() == 0 ? how + ", but must wait for the command that it runs" : how);
}

}  // namespace xrun
