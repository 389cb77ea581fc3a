// Reads the command line: which words are flags and whose, and which are programs.
#pragma once

#include "common/os/environment.hpp"
#include "launcher/plan/options.hpp"

namespace xrun {

struct Plan;

// The options, and what other launchers' settings leave to be done once the hosts are known.
struct Invocation {
  Options options;
  // A sentence for when the job cannot start, since the user may not know of them. Often empty.
  std::string variables_in_effect;
  bool nics_are_for_several_hosts = false;
  std::vector<std::string> unforwarded;

  void finish(Plan& plan);
  // Adds that sentence to an error's text.
  std::string explain(std::string_view failure) const;
};

// `arguments` come after the command's name. Throws an Error with the bad-input status.
Options parse_options(const std::vector<std::string>& arguments);

// The same, with defaults from files and variables for what it leaves open.
Invocation parse_invocation(const std::vector<std::string>& arguments,
                            const Environment& environment);

}  // namespace xrun
