#pragma once

#include <optional>
#include <string>

namespace xrun::ssh {

// From the command line, for all hosts. They mean what ssh's own -p and -i mean.
struct Overrides {
  std::optional<int> port;
  std::optional<std::string> identity_file;
};

}  // namespace xrun::ssh
