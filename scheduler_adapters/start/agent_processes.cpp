#include "scheduler_adapters/start/agent_processes.hpp"

#include <csignal>

#include "scheduler_adapters/sge/qrsh.hpp"
#include "scheduler_adapters/start/parent_silence.hpp"

namespace xrun {
namespace {

constexpr Duration timeout_after_cancel = 3s;
// Short jobs are spared the step, and no job waits long for it to end.
constexpr Duration signal_step_delay = 2s;
constexpr Duration signal_step_timeout = 1s;

template <typename Key>
std::optional<int> value_at(const std::map<Key, int>& table, const Key& key) {
  const auto found = table.find(key);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

AgentProcesses::AgentProcesses(const EventLoop& loop, const Environment& environment,
                               std::string agent_path)
    : loop_(loop),
      environment_(environment),
      agent_path_(std::move(agent_path)),
      patience_(loop),
      signal_step_timer_(loop) {}

void AgentProcesses::start(const std::vector<Host>& hosts, const std::vector<Route>& routes,
                           StartMethod method, const ssh::Overrides& ssh_overrides,
                           Duration start_timeout, Handlers handlers) {
  start_timeout_ = start_timeout;
  handlers_ = std::move(handlers);
  entry_of_node_.resize(routes.size());
  std::vector<int> slurm_nodes;
  for (int node = 0; node < std::ssize(routes); ++node) {
    switch (routes[node]) {
      case Route::local: start_local(node); break;
      case Route::ssh: start_ssh(node, hosts[node], method, ssh_overrides); break;
      case Route::qrsh: start_qrsh(node, hosts[node]); break;
      case Route::srun: slurm_nodes.push_back(node); break;
    }
  }
  if (!slurm_nodes.empty()) start_slurm_steps(hosts, slurm_nodes);
  if (method == StartMethod::automatic && routes == std::vector{Route::local}) {
    signal_step_timer_.start(signal_step_delay, [this] { start_signal_step(); });
  }
}

void AgentProcesses::start_signal_step() {
  std::optional<StartCommand> command = plan_signal_step(environment_, raise);
  if (!command) return;
  auto process =
      std::make_unique<SpawnedAgentProcess>(loop_, std::move(*command), "", add_entry({}));
  signal_step_ = process.get();
  entries_.back().process = std::move(process);
}

AgentProcess::OnEnd AgentProcesses::add_entry(std::vector<int> nodes) {
  const size_t index = entries_.size();
  for (const int node : nodes) entry_of_node_[node] = index;
  entries_.push_back({.nodes = std::move(nodes)});
  ++running_;
  return [this, index](const std::string& how) {
    --running_;
    if (!entries_[index].nodes.empty()) handlers_.on_agent_gone(entries_[index].nodes, how);
    if (running_ == 0) finish();
  };
}

void AgentProcesses::start_local(int node) {
  StartCommand command{.name = "xrun-agent", .argv = {agent_path_}, .environment = environment_};
  auto process = std::make_unique<SpawnedAgentProcess>(
      loop_, std::move(command), handlers_.write_ticket(node, Route::local), add_entry({node}));
  if (Fd input = process->take_input()) handlers_.on_local_agent(std::move(input));
  entries_.back().process = std::move(process);
}

void AgentProcesses::start_qrsh(int node, const Host& host) {
  auto process = std::make_unique<SpawnedAgentProcess>(
      loop_, qrsh_command(host, agent_path_, environment_),
      handlers_.write_ticket(node, Route::qrsh), add_entry({node}));
  entries_.back().qrsh_input = process->take_input();
  entries_.back().process = std::move(process);
}

void AgentProcesses::start_ssh(int node, const Host& host, StartMethod method,
                               const ssh::Overrides& overrides) {
  if (!ssh_) {
    ssh_.emplace(loop_,
                 method == StartMethod::ssh       ? SshMethod::program
                 : method == StartMethod::libssh2 ? SshMethod::libssh2
                                                  : SshMethod::automatic,
                 overrides, environment_,
                 std::make_shared<ssh::LateNames>(loop_, start_timeout_, handlers_.say));
  }
  AgentProcess::OnEnd on_end = add_entry({node});
  entries_.back().process =
      ssh_->start(host, agent_path_, handlers_.write_ticket(node, Route::ssh), std::move(on_end));
}

void AgentProcesses::start_slurm_steps(const std::vector<Host>& hosts,
                                       const std::vector<int>& nodes) {
  const SlurmFacts slurm = ask_slurm(environment_);
  const std::string ticket = handlers_.write_ticket(std::nullopt, Route::srun);
  for (SlurmStep& step : plan_slurm_steps(hosts, nodes, slurm, agent_path_, environment_)) {
    for (size_t i = 0; i < step.nodes.size(); ++i) {
      node_by_slurm_name_[step.slurm_names[i]] = step.nodes[i];
      if (!slurm.gpus) continue;
      gpus_held_[step.nodes[i]] = value_at(*slurm.gpus, step.slurm_names[i]).value_or(0);
    }
    AgentProcess::OnEnd on_end = add_entry(step.nodes);
    entries_.back().process = std::make_unique<SpawnedAgentProcess>(
        loop_, std::move(step.command), ticket, std::move(on_end),
        std::bind_front(handlers_.on_agent_gone, step.nodes));
  }
}

// qrsh takes a second longer to end if its stdin is still open.
void AgentProcesses::agent_checked_in(int node) {
  entries_[entry_of_node_[node]].qrsh_input.reset();
}

std::optional<int> AgentProcesses::node_named_by_slurm(const std::string& name) const {
  return value_at(node_by_slurm_name_, name);
}

std::optional<int> AgentProcesses::gpus_held(int node) const { return value_at(gpus_held_, node); }

bool AgentProcesses::is_cut_from_parent(int node) const {
  return tells_of_silent_parent(process_of(node).last_words(), node);
}

void AgentProcesses::wind_up(Duration patience, Callback on_done) {
  on_done_ = std::move(on_done);
  signal_step_timer_.cancel();
  if (signal_step_ != nullptr) {
    signal_step_->take_input().reset();
    signal_step_timer_.start(signal_step_timeout, [this] { signal_step_->cancel(); });
  }
  if (running_ == 0) return finish();
  patience_.start(patience, [this] {
    for (Entry& entry : entries_) {
      entry.qrsh_input.reset();
      if (entry.process) entry.process->cancel();
    }
    patience_.start(timeout_after_cancel, [this] {
      for (Entry& entry : entries_) {
        if (entry.process) entry.process->abandon();
      }
      finish();
    });
  });
}

void AgentProcesses::finish() {
  patience_.cancel();
  if (on_done_) std::exchange(on_done_, {})();
}

}  // namespace xrun
