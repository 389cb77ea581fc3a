#include "scheduler_adapters/slurm/srun_starter.hpp"

#include <algorithm>
#include <csignal>

#include "scheduler_adapters/slurm/allocation.hpp"
#include "scheduler_adapters/slurm/srun.hpp"

namespace xrun {
namespace {

// Short jobs are spared the step, and no job waits long for it to end.
constexpr Duration signal_step_delay = 2s;
constexpr Duration signal_step_timeout = 1s;

template <typename Key>
std::optional<int> value_at(const std::map<Key, int>& table, const Key& key) {
  const auto found = table.find(key);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

class SrunStarter : public Starter {
 public:
  explicit SrunStarter(const StartContext& context)
      : context_(context), signal_step_timer_(context.loop) {}

  void start(const std::vector<int>& nodes) override {
    const SlurmFacts slurm = ask_slurm(context_.environment);
    const std::string ticket = context_.write_ticket(std::nullopt, Route::scheduler);
    for (SlurmStep& step : plan_slurm_steps(context_.hosts, nodes, slurm, context_.agent_path,
                                            context_.environment, context_.survives_lost_hosts)) {
      for (size_t i = 0; i < step.nodes.size(); ++i) {
        node_by_name_[step.slurm_names[i]] = step.nodes[i];
        if (!slurm.gpus) continue;
        gpus_held_[step.nodes[i]] = value_at(*slurm.gpus, step.slurm_names[i]).value_or(0);
      }
      add_srun_arguments(context_.srun_arguments, step.command);
      context_.processes.spawn(step.nodes, std::move(step.command), ticket);
    }
  }

  void relay_signals() override {
    signal_step_timer_.start(signal_step_delay, [this] { start_signal_step(); });
    context_.processes.on_wind_up([this] { end_signal_step(); });
  }

  std::optional<int> node_named(const std::string& name) const override {
    return value_at(node_by_name_, name);
  }

  std::vector<int> nodes_failed_in(const std::string& last_words) const override {
    std::vector<int> nodes;
    for (const std::string& name : hosts_of_failed_tasks(last_words)) {
      if (const std::optional<int> node = node_named(name)) nodes.push_back(*node);
    }
    return nodes;
  }

  std::optional<int> gpus_held(int node) const override { return value_at(gpus_held_, node); }

  std::string advice_on_failure() const override {
    if (has_container())
      return "the container must have this xrun: mount it at the same path, or give --agent-path";
    return inside_slurm_step(context_.environment) ? std::string(advice_inside_step) : "";
  }

  std::string advice_on_delay() const override {
    if (has_container()) return "importing an image can take minutes; raise --start-timeout";
    return "another step may hold the node (see squeue -s)";
  }

 private:
  bool has_container() const {
    return std::ranges::any_of(context_.srun_arguments, [](const std::string& word) {
      return word.starts_with("--container");
    });
  }

  void start_signal_step() {
    std::optional<StartCommand> command = plan_signal_step(context_.environment, raise);
    if (command) signal_step_ = &context_.processes.spawn({}, std::move(*command), "");
  }

  void end_signal_step() {
    signal_step_timer_.cancel();
    if (signal_step_ == nullptr) return;
    signal_step_->take_input().reset();
    signal_step_timer_.start(signal_step_timeout, [this] { signal_step_->cancel(); });
  }

  const StartContext& context_;
  std::map<std::string, int> node_by_name_;
  std::map<int, int> gpus_held_;
  Timer signal_step_timer_;
  SpawnedAgentProcess* signal_step_ = nullptr;
};

}  // namespace

std::unique_ptr<Starter> make_srun_starter(const StartContext& context) {
  return std::make_unique<SrunStarter>(context);
}

}  // namespace xrun
