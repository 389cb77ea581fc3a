#pragma once

#include <pmix.h>

#include "common/os/environment.hpp"

namespace xrun::pmix {

// The functions that libxrun uses. They and their types are the same in PMIx 3 and later.
struct Library {
  // Prefers a copy that the process already has, which may be its MPI's.
  // Throws if there is none, or it is too old.
  static Library open(const Environment& environment);

  decltype(PMIx_Init)* init = nullptr;
  decltype(PMIx_Initialized)* is_initialized = nullptr;
  decltype(PMIx_Finalize)* finalize = nullptr;
  decltype(PMIx_Abort)* abort = nullptr;
  decltype(PMIx_Put)* put = nullptr;
  decltype(PMIx_Commit)* commit = nullptr;
  decltype(PMIx_Get_nb)* get_nb = nullptr;
  decltype(PMIx_Error_string)* error_string = nullptr;
  int major_version = 0;
  std::string description;  // its file and version
};

}  // namespace xrun::pmix
