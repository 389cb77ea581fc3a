#pragma once

#include "scheduler_adapters/start/starter.hpp"

namespace xrun {

// Starts each agent as a task of the current SGE job.
std::unique_ptr<Starter> make_qrsh_starter(const StartContext& context);

// Runs `argv` as a task of the job that JOB_ID and SGE_TASK_ID name.
StartCommand qrsh_command(const std::string& host, std::vector<std::string> argv,
                          Environment environment);

}  // namespace xrun
