// A host as a rank sees it: versions, limits, libraries and GPUs.
#pragma once

#include "common/os/shared_library.hpp"

namespace xrun::doctor {

void probe_system();

// Nothing if the loader finds no such file. Throws if it finds one that cannot be loaded.
std::optional<SharedLibrary> open_if_present(const std::string& file);

void probe_cuda_driver();

void probe_cuda_runtime();

void probe_nccl();

void probe_pmix();

void probe_ucx();

void probe_gpus();

}  // namespace xrun::doctor
