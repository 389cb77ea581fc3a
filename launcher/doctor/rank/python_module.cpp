#include "launcher/doctor/rank/python_module.hpp"

#include "common/os/program_output.hpp"
#include "common/text/text.hpp"

namespace xrun::doctor {
namespace {

// find_spec would import a module's packages, and so run their code. Empty ones stand in for them.
// A module is not called missing if one of them may change where its modules are found.
constexpr const char* module_finder = R"(
import importlib.util, sys
entered = []
def may_redirect(spec):
    text = spec.loader.get_data(spec.origin) if spec.has_location else b""
    return any(word in text for word in (b"__path__", b"sys.modules", b"meta_path"))
def locate(name):
    spec = importlib.util.find_spec(name)
    if spec is None and not any(map(may_redirect, entered)):
        print("\nxrun-missing", name)
    return spec or sys.exit()
def enter(spec):
    entered.append(spec)
    package = sys.modules.setdefault(spec.name, type(sys)(spec.name))
    vars(package).setdefault("__path__", spec.submodule_search_locations or [])
first, *rest = sys.argv[1].split(".")
spec = locate(first)
for part in rest:
    enter(spec)
    spec = locate(spec.name + "." + part)
if spec.submodule_search_locations is not None:
    enter(spec)
    spec = locate(spec.name + ".__main__")
print("\nxrun-found", spec.origin)
)";

}  // namespace

std::vector<std::string> python_command(const std::string& interpreter, const CommandLine& line,
                                        const char* code) {
  std::vector<std::string> argv = {interpreter, "-B"};
  for (const auto& [name, value] : line.options) {
    if (name == "-m" || name == "-c") break;
    argv.push_back(name);
    if (value) argv.push_back(*value);
  }
  argv.insert(argv.end(), {"-c", code});
  return argv;
}

ModuleSearch find_python_module(const std::string& interpreter, const CommandLine& line,
                                const Environment& environment) {
  std::vector<std::string> argv = python_command(interpreter, line, module_finder);
  argv.push_back(*line.options.back().value);
  ModuleSearch search;
  const std::string output = capture_output(argv, environment, 60s).value_or("");
  for (const std::string_view answer : split(output, '\n')) {
    const std::string_view rest = answer.substr(answer.find(' ') + 1);
    if (answer.starts_with("xrun-found ")) search.file = rest;
    if (answer.starts_with("xrun-missing ")) search.missing = rest;
  }
  return search;
}

}  // namespace xrun::doctor
