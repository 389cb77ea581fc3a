#pragma once

#include <unistd.h>

#include <cerrno>

#include "common/error.hpp"
#include "common/os/fd.hpp"

namespace xrun {

// Writes to stdout, for a command that runs no job. False if the reader has gone.
inline bool print_answer(std::string_view text) {
  const int error = write_all(STDOUT_FILENO, text);
  if (error != 0 && error != EPIPE) fail("cannot write to stdout: {}", errno_text(error));
  return error == 0;
}

}  // namespace xrun
