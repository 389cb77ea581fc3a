// blaunch's manual implies that it passes stdin on, but does not say so. An agent that gets none
// asks for its ticket, as behind any remote shell.
#include "scheduler_adapters/lsf/blaunch.hpp"

#include "common/os/process.hpp"
#include "scheduler_adapters/lsf/gpus.hpp"
#include "scheduler_adapters/remote_shell/remote_shell_process.hpp"

namespace xrun {
namespace {

class BlaunchStarter : public Starter {
 public:
  BlaunchStarter(const Scheduler& scheduler, const StartContext& context)
      : scheduler_(scheduler), context_(context) {}

  void start(const std::vector<int>& nodes) override {
    const std::string blaunch = find_blaunch(context_.environment).value_or("blaunch");
    // Tasks inherit blaunch's variables, and this host's GPUs must not pass for another's.
    Environment environment = context_.environment;
    std::erase_if(environment, [](const auto& each) { return is_lsf_gpu_variable(each.first); });
    for (const auto& [node, host] :
         scheduler_.names_in_allocation(context_.hosts, nodes, context_.environment)) {
      // There is no cancel signal, because LSF may end the whole job if it loses a task.
      const StartCommand command{
          .name = "blaunch",
          .argv = ignoring_user_signals({blaunch, "-no-shell", host, context_.agent_path}),
          .environment = environment,
          .killed_as_last_resort = true};
      const std::string ticket = context_.write_ticket(node, Route::scheduler);
      context_.processes.add({node}, [&](AgentProcess::OnEnd on_end) {
        return std::make_unique<RemoteShellProcess>(context_.loop, command, ticket,
                                                    std::move(on_end));
      });
    }
  }

 private:
  const Scheduler& scheduler_;
  const StartContext& context_;
};

}  // namespace

std::optional<std::string> find_blaunch(const Environment& environment) {
  if (auto path = find_in_path("blaunch", environment)) return path;
  const Variable folder = first_variable(environment, {"LSF_BINDIR"});
  return folder ? find_in_path("blaunch", {{"PATH", std::string(folder.value)}}) : std::nullopt;
}

std::unique_ptr<Starter> make_blaunch_starter(const Scheduler& scheduler,
                                              const StartContext& context) {
  return std::make_unique<BlaunchStarter>(scheduler, context);
}

}  // namespace xrun
