// Which of a command's libraries xrun would watch. This process is a rank, so it has the hooks if
// the command would get them.
#pragma once

#include "common/os/environment.hpp"
#include "common/text/duration.hpp"
#include "launcher/doctor/findings/findings.hpp"
#include "launcher/doctor/rank/command_line.hpp"

namespace xrun::doctor {

class WatchProbe {
 public:
  explicit WatchProbe(Duration python_limit) : python_limit_(python_limit) {}

  // For each program of the command in turn. Then one of the others reports on the last.
  void pass_through(const std::string& name, const std::string& path);
  void end_at_program(const Environment& environment);
  void end_at_interpreter(const Syntax& syntax, const std::optional<CommandLine>& line,
                          const Environment& environment);

 private:
  void tell(WatchFact::Kind kind, const std::string& library = "", const std::string& text = "");
  bool has_hooks(const Environment& environment);
  void probe_elf(const Environment& environment);
  void probe_mpi(const std::map<std::string, std::string>& libraries);
  void probe_script(std::span<const std::string> first_line, const Environment& environment);
  void probe_python(const std::string& interpreter, const CommandLine& line,
                    const Environment& environment);
  void tell_unseen();

  Duration python_limit_;
  std::string name_;
  std::string path_;
  std::optional<std::string> loses_hooks_;  // the first program that cannot load them
  bool has_told_ = false;
};

}  // namespace xrun::doctor
