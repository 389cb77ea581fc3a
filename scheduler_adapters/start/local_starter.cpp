#include "scheduler_adapters/start/local_starter.hpp"

namespace xrun {
namespace {

class LocalStarter : public Starter {
 public:
  explicit LocalStarter(const StartContext& context) : context_(context) {}

  void start(const std::vector<int>& nodes) override {
    for (const int node : nodes) {
      SpawnedAgentProcess& process =
          context_.processes.spawn({node},
                                   {.name = "xrun-agent",
                                    .argv = {context_.agent_path},
                                    .environment = context_.environment},
                                   context_.write_ticket(node, Route::local));
      if (Fd input = process.take_input()) context_.on_local_agent(std::move(input));
    }
  }

 private:
  const StartContext& context_;
};

}  // namespace

std::unique_ptr<Starter> make_local_starter(const StartContext& context) {
  return std::make_unique<LocalStarter>(context);
}

}  // namespace xrun
