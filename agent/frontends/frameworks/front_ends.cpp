#include "agent/frontends/frameworks/front_ends.hpp"

#include "agent/frontends/frameworks/deepspeed_buffers.hpp"
#include "agent/frontends/frameworks/horovod_store.hpp"
#include "agent/frontends/frameworks/variables.hpp"
#include "common/error.hpp"

namespace xrun {

void add_framework_front_ends(const FrontEnd::Context& context, FrontEnds& front_ends) {
  front_ends.push_back(std::make_unique<FrameworkVariables>(context));
  if (!context.launch.frameworks.enabled) return;
  if (context.map.nodes() == 1 && context.launch.master_port != 0) {
    front_ends.push_back(std::make_unique<DeepSpeedBuffers>(context));
  }
  try {
    front_ends.push_back(std::make_unique<HorovodStore>(context));
  } catch (const Error& error) {
    // A sandbox may have no loopback network, and most programs need none.
    if (!context.launch.verbose) return;
    const std::string text = fmt::format("no store for Horovod: {}", error.what());
    context.to_parent(encode(Notice{text, context.launch.nodes[context.node].host + ": " + text}));
  }
}

}  // namespace xrun
