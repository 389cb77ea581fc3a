#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/error.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

// As much of it as the kernel looks at.
std::string first_line(const std::filesystem::path& file) {
  std::string start(256, '\0');
  std::ifstream(file).read(start.data(), std::ssize(start));
  return start.substr(0, start.find('\n'));
}

bool needs_python(const TorchrunFlags& flags, const std::string& program,
                  const std::filesystem::path& directory, const Environment& environment) {
  if (flags.has("module") || flags.has("run-path")) return true;
  if (flags.has("no-python")) return false;
  const bool is_script = program.ends_with(".py");
  const bool as_torchrun = !flags.values.empty();
  if (!is_script && !as_torchrun) return false;

  const std::filesystem::path file = directory / program;
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) {
    // Python can run a folder that has a main module, but not a command of the PATH.
    return as_torchrun && (std::filesystem::exists(file / "__main__.py", error) ||
                           !find_in_path(program, environment));
  }
  const std::string line = first_line(file);
  // The kernel would take Windows' carriage return for a part of the interpreter's name.
  const bool names_interpreter =
      access(file.c_str(), X_OK) == 0 && line.starts_with("#!") && !line.ends_with('\r');
  if (!as_torchrun) return !names_interpreter;
  if (line.starts_with("\177ELF")) return false;
  return is_script || !names_interpreter || line.find("python") != std::string::npos;
}

std::string python_program(const Environment& environment) {
  std::string chosen = lookup(environment, "PYTHON_EXEC").value_or("");
  if (!chosen.empty()) return chosen;
  return !find_in_path("python3", environment) && find_in_path("python", environment) ? "python"
                                                                                      : "python3";
}

}  // namespace

void put_python_in_front(const TorchrunFlags& flags, Options& options,
                         const Environment& environment) {
  if (flags.has("module") && flags.has("no-python")) {
    refuse_input("give {} or {}, not both", flags.find("module")->who,
                 flags.find("no-python")->who);
  }
  for (ProgramOptions& program : options.programs) {
    std::vector<std::string>& argv = program.argv;
    if (argv.empty()) continue;
    const std::string directory = program.directory.value_or(options.directory.value_or("."));
    const bool with_python = needs_python(flags, argv.front(), directory, environment);
    // DeepSpeed gives it to the script, so not to an interpreter that was named in its place.
    if (flags.are_deepspeeds && !flags.has("no-local-rank") &&
        (with_python || flags.has("no-python"))) {
      argv.insert(argv.begin() + 1, "--local_rank=${local_rank}");
    }
    if (!with_python) continue;
    if (flags.has("module")) argv.insert(argv.begin(), "-m");
    argv.insert(argv.begin(), {python_program(environment), "-u"});
  }
}

}  // namespace xrun
