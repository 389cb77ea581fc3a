#include "agent/frontends/frameworks/deepspeed_buffers.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "agent/process/guardian.hpp"

namespace xrun {
namespace {

std::string buffer_file(std::string_view address, std::string_view port, std::string_view rank) {
  return fmt::format("/dev/shm/deepspeed_allreduce_buffer_{}_{}_{}_{}", getuid(), address, port,
                     rank);
}

}  // namespace

DeepSpeedBuffers::DeepSpeedBuffers(const Context& context)
    : port_(std::to_string(context.launch.master_port)) {
  remove_if_agent_is_killed(buffer_file("*", port_, "*"));
}

void DeepSpeedBuffers::describe(int rank, Environment& environment) {
  ++running_;
  // A port that the user chose may be another job's too.
  if (lookup(environment, "MASTER_PORT") != port_) return;
  const std::string address = lookup(environment, "MASTER_ADDR").value_or("");
  files_.push_back(buffer_file(address, port_, std::to_string(rank)));
}

// A slow rank may have yet to open the others' buffers.
void DeepSpeedBuffers::rank_ended(int /*rank*/) {
  if (--running_ > 0) return;
  for (const std::string& file : files_) unlink(file.c_str());
}

}  // namespace xrun
