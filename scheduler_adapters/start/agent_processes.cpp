#include "scheduler_adapters/start/agent_processes.hpp"

#include <algorithm>
#include <utility>

#include "scheduler_adapters/start/parent_silence.hpp"

namespace xrun {
namespace {

constexpr Duration timeout_after_cancel = 3s;

}  // namespace

AgentProcess& AgentProcesses::add(const std::vector<int>& nodes, const Make& make) {
  AgentProcess& process = *processes_.emplace_back(make([this, nodes](const std::string& how) {
    --running_;
    for (const int node : nodes) running_nodes_.erase(node);
    if (!nodes.empty() && !replace(nodes, how)) on_agent_gone_(nodes, how);
    if (running_ == 0) finish();
  }));
  ++running_;
  for (const int node : nodes) process_of_node_[node] = &process;
  running_nodes_.insert(nodes.begin(), nodes.end());
  return process;
}

SpawnedAgentProcess& AgentProcesses::spawn(const std::vector<int>& nodes, StartCommand command,
                                           const std::string& ticket) {
  AgentProcess::OnEnd on_failure;
  if (command.reports_failure) on_failure = std::bind_front(on_agent_gone_, nodes);
  return static_cast<SpawnedAgentProcess&>(add(nodes, [&](AgentProcess::OnEnd on_end) {
    return std::make_unique<SpawnedAgentProcess>(loop_, std::move(command), ticket,
                                                 std::move(on_end), std::move(on_failure));
  }));
}

void AgentProcesses::give_up_on(int node) {
  replacers_.erase(node);
  if (running_nodes_.erase(node) == 0) return;
  AgentProcess* const process = process_of_node_.at(node);
  const auto shares_it = [&](int other) { return process_of_node_.at(other) == process; };
  if (std::ranges::none_of(running_nodes_, shares_it)) process->cancel();
}

bool AgentProcesses::is_cut_from_parent(int node) const {
  return tells_of_silent_parent(process_of(node).last_words(), node);
}

void AgentProcesses::wind_up(Duration timeout, Callback on_done) {
  on_done_ = std::move(on_done);
  replacers_.clear();
  if (on_wind_up_) on_wind_up_();
  if (running_ == 0) return finish();
  deadline_.start(timeout, [this] {
    for (const auto& process : processes_) process->cancel();
    deadline_.start(timeout_after_cancel, [this] {
      for (const auto& process : processes_) process->abandon();
      finish();
    });
  });
}

bool AgentProcesses::replace(const std::vector<int>& nodes, const std::string& how) {
  const auto replacer = replacers_.extract(nodes.front());
  return replacer && replacer.mapped()(how);
}

void AgentProcesses::finish() {
  deadline_.cancel();
  if (on_done_) std::exchange(on_done_, {})();
}

}  // namespace xrun
