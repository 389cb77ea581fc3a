#include "scheduler_adapters/sge/qrsh.hpp"

#include "scheduler_adapters/sge/programs.hpp"

namespace xrun {
namespace {

class QrshStarter : public Starter {
 public:
  explicit QrshStarter(const StartContext& context) : context_(context) {}

  void start(const std::vector<int>& nodes) override {
    for (const int node : nodes) {
      StartCommand command =
          qrsh_command(context_.hosts[node].name, {context_.agent_path}, context_.environment);
      processes_[node] = &context_.processes.spawn({node}, std::move(command),
                                                   context_.write_ticket(node, Route::scheduler));
    }
  }

  // qrsh takes a second longer to end if its stdin is still open.
  void agent_checked_in(int node) override { processes_.at(node)->take_input().reset(); }

 private:
  const StartContext& context_;
  std::map<int, SpawnedAgentProcess*> processes_;
};

}  // namespace

StartCommand qrsh_command(const std::string& host, std::vector<std::string> argv,
                          Environment environment) {
  argv.insert(argv.begin(), {find_sge_program("qrsh", environment), "-inherit", "-noshell", host});
  // There is no cancel signal, because SGE answers a signal to qrsh by killing the whole job.
  return {.name = "qrsh", .argv = std::move(argv), .environment = std::move(environment)};
}

std::unique_ptr<Starter> make_qrsh_starter(const StartContext& context) {
  return std::make_unique<QrshStarter>(context);
}

}  // namespace xrun
