// The C boundary: no exception crosses it.
#pragma once

#include <xrun/rendezvous.h>

#include <algorithm>
#include <cstring>

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"
#include "worker_lib/core/arguments.hpp"

namespace xrun::worker {

// Keeps the text of the exception being handled for this thread.
xrun_status take_current_error(const char* function);
const char* last_error();

template <typename Body>
xrun_status guarded(const char* function, const Body& body) {
  try {
    body();
    return XRUN_OK;
  } catch (const std::exception&) {
    return take_current_error(function);
  }
}

Duration duration_of(double seconds);

// The process's own, with the variables that these options stand in for.
Environment environment_with(const xrun_rendezvous_options* given);

// For structs that begin with their size: the caller may have been built with a shorter or longer
// one.
template <typename Struct>
void require_sized(const Struct* given, const char* name, const char* initialiser) {
  if (given == nullptr || given->size < sizeof given->size) {
    refuse("{}.size is not set; begin with {}", name, initialiser);
  }
}

template <typename Struct>
Struct read_sized(const Struct* given, Struct defaults, const char* name, const char* initialiser) {
  require_sized(given, name, initialiser);
  std::memcpy(&defaults, given, std::min(given->size, sizeof defaults));
  return defaults;
}

template <typename Struct>
void write_sized(Struct known, Struct* wanted) {
  known.size = wanted->size;
  std::memcpy(wanted, &known, std::min(wanted->size, sizeof known));
}

}  // namespace xrun::worker
