// Reads the defaults: site files, then the user's, then XRUN_OPT_* variables.
#pragma once

#include "common/os/environment.hpp"
#include "launcher/cli/options/own_options.hpp"

namespace xrun {

struct OfferedValue {
  std::optional<std::string> text;  // none for no value, and for a switch that is off
  std::string origin;
  bool is_off = false;
};

// The last word of all sources, each of which has been checked.
struct OfferedDefaults {
  std::map<std::string_view, OfferedValue> options;  // by key
  std::map<std::string, OfferedValue> variables;     // for the ranks
  std::vector<std::pair<std::string, bool>> files;   // each one tried, and whether it was read
  std::vector<std::string> warnings;
};

// With `only_file`, or its variable, no other file is read. Throws for a bad key or value.
OfferedDefaults read_defaults(const std::optional<std::string>& only_file,
                              const Environment& environment);

}  // namespace xrun
