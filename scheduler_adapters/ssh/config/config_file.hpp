// The syntax of ssh_config. What the lines mean is in host_settings.hpp.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xrun::ssh {

struct ConfigLine;
using ConfigFile = std::vector<ConfigLine>;

struct ConfigLine {
  std::string keyword;  // in lower case
  // Empty where they are missing, or written in a way that versions of OpenSSH read differently.
  std::vector<std::string> arguments;
  std::vector<ConfigFile> included;
  std::string description;  // for messages: "'Port 22' (/etc/ssh/ssh_config, line 3)"
  bool is_option = false;   // from the command line
};

// As ssh's -o.
ConfigLine parse_option(std::string_view text);

// Both block, follow Include, and take a missing file as empty. They throw an Error for a file that
// cannot be read or whose permissions ssh would refuse.
ConfigFile read_user_config(const std::string& home);
ConfigFile read_system_config(const std::string& directory);

}  // namespace xrun::ssh
