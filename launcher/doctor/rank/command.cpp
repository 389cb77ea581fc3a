#include "launcher/doctor/rank/command.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "launcher/doctor/rank/output.hpp"
#include "launcher/doctor/rank/program.hpp"
#include "launcher/doctor/rank/python_module.hpp"
#include "launcher/doctor/rank/watch.hpp"

namespace xrun::doctor {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_directory(const std::string& path) { return exists(path + "/."); }

// Where the interpreter would look, in order.
std::vector<std::string> places_of_script(const std::string& script, const Syntax& syntax,
                                          const std::string& interpreter,
                                          const Environment& environment) {
  std::vector<std::string> places = {script};
  if (syntax.kind == Syntax::Kind::node) places.push_back(script + ".js");
  const bool searches_path = syntax.kind == Syntax::Kind::shell &&
                             !real_path(interpreter).ends_with("dash") &&
                             !real_path(interpreter).ends_with("zsh");
  if (searches_path && script.find('/') == std::string::npos) {
    const std::string path = lookup(environment, "PATH").value_or("");
    for (const auto folder : split(path, ':'))
      places.push_back(fmt::format("{}/{}", folder, script));
  }
  return places;
}

void probe_script(const std::string& script, const Syntax& syntax, const std::string& interpreter,
                  const Environment& environment) {
  const std::string name = subject_for(script);
  emit(ProgramFact{ProgramFact::Kind::followed, name});
  const auto places = places_of_script(script, syntax, interpreter, environment);
  const auto place = std::ranges::find_if(places, exists);
  std::string path = place != places.end() ? *place : script;
  if (syntax.kind == Syntax::Kind::python && !exists(path)) {
    // It can name a folder in a zip archive, which shows as a file in the middle of the path.
    if (errno == ENOTDIR) return;
  } else if (is_directory(path)) {
    if (syntax.kind == Syntax::Kind::node) return;
    const bool is_package = syntax.kind == Syntax::Kind::python;
    path += exists(path + "/__main__.pyc") ? "/__main__.pyc" : "/__main__.py";
    if (!is_package || !exists(path)) {
      return emit(
          ProgramFact{ProgramFact::Kind::script_fault, name,
                      is_package ? "is a directory with no __main__.py" : "is a directory"});
    }
  }
  if (access(path.c_str(), R_OK) != 0) {
    const int code = errno;
    return emit(
        ProgramFact{ProgramFact::Kind::script_fault, name,
                    code == ENOENT ? "is not found" : "cannot be read: " + errno_text(code)});
  }
  // Reading a pipe would use it up.
  if (is_regular_file(path)) emit(ProgramFact{ProgramFact::Kind::file, name, describe_file(path)});
}

// False if the interpreter cannot tell.
bool probe_module(const std::string& interpreter, const CommandLine& line,
                  const Environment& environment) {
  const std::string& module = *line.options.back().value;
  const std::string name = subject_for("module " + module);
  const ModuleSearch search = find_python_module(interpreter, line, environment);
  emit(ProgramFact{ProgramFact::Kind::followed, name});
  if (search.missing) {
    emit(ProgramFact{
        ProgramFact::Kind::module_fault, name,
        fmt::format("is not found by {}{}", interpreter,
                    search.missing == module ? "" : ", which has no " + *search.missing)});
  } else if (search.file) {
    emit(ProgramFact{ProgramFact::Kind::file, name,
                     is_regular_file(*search.file) ? describe_file(*search.file) : *search.file});
  }
  return search.missing || search.file;
}

// Takes on what env would give its command, which is left in `line`. This process is the probe's
// own.
bool act_as_env(CommandLine& line, Environment& environment) {
  for (const auto& [name, value] : line.options) {
    if (name == "-i" || name == "--ignore-environment") environment.clear();
    if (name == "-u" || name == "--unset") environment.erase(*value);
    if ((name == "-C" || name == "--chdir") && chdir(value->c_str()) != 0) {
      const int code = errno;
      const std::string folder = subject_for(*value);
      emit(ProgramFact{ProgramFact::Kind::followed, folder});
      emit(ProgramFact{ProgramFact::Kind::script_fault, folder,
                       "cannot be entered: " + errno_text(code)});
      return false;
    }
  }
  for (; !line.operands.empty(); line.operands = line.operands.subspan(1)) {
    const std::string& word = line.operands.front();
    const size_t equals = word.find('=');
    if (equals == std::string::npos) break;
    environment[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return true;
}

// Their own options are not known, so the script is told by its name.
std::optional<std::string> script_run_by_module(const CommandLine& line) {
  constexpr std::string_view runners[] = {"cProfile",
                                          "coverage",
                                          "debugpy",
                                          "mpi4py",
                                          "mpi4py.futures",
                                          "mpi4py.run",
                                          "pdb",
                                          "profile",
                                          "torch.distributed.launch",
                                          "torch.distributed.run",
                                          "trace"};
  if (std::ranges::count(runners, *line.options.back().value) == 0) return std::nullopt;
  for (const std::string& word : line.operands) {
    if (word == "-m" || word == "--module" || word == "-c") break;
    if (word.ends_with(".py") && !word.starts_with('-')) return word;
  }
  return std::nullopt;
}

// False if there is no script or module to examine, or it cannot be told.
bool probe_operand(const std::string& interpreter, const Syntax& syntax, const CommandLine& line,
                   const Environment& environment) {
  const bool has_operand = !line.operands.empty() && !line.operands[0].starts_with('-') &&
                           !line.operands[0].starts_with('+');
  const bool is_python = syntax.kind == Syntax::Kind::python;
  const std::string last_option = line.options.empty() ? "" : line.options.back().name;
  if (is_python && last_option == "-c") return false;
  if (is_python && last_option == "-m") {
    if (const auto script = script_run_by_module(line)) {
      probe_script(*script, syntax, interpreter, environment);
    }
    return probe_module(interpreter, line, environment);
  }
  if (!has_operand || (syntax.kind == Syntax::Kind::node && line.operands[0] == "inspect"))
    return false;
  probe_script(line.operands[0], syntax, interpreter, environment);
  return true;
}

}  // namespace

void probe_command(std::span<const std::string> words, Duration timeout) {
  using enum Syntax::Kind;
  Environment environment = current_environment();
  WatchProbe watch(timeout / 2);
  for (bool is_first = true; !words.empty(); is_first = false) {
    const std::string& program = words.front();
    const std::string name = subject_for(program);
    if (!is_first) emit(ProgramFact{ProgramFact::Kind::followed, name});
    // xrun, unlike a wrapper, also looks in the working directory.
    const std::string path =
        program.find('/') != std::string::npos
            ? program
            : find_in_path(program, environment).value_or(is_first ? "./" + program : "");
    if (path.empty())
      return emit(ProgramFact{ProgramFact::Kind::path_fault, name, "is not found in PATH"});
    if (const auto fault = probe_file(name, path, environment))
      return emit(ProgramFact{ProgramFact::Kind::program_fault, name, *fault});

    watch.pass_through(name, path);
    const Syntax* syntax = syntax_of(program);
    if (syntax == nullptr) return watch.end_at_program(environment);
    std::optional<CommandLine> line = parse_command_line(*syntax, words.subspan(1));
    if (line && syntax->kind == env && !act_as_env(*line, environment)) return;
    if (!line || (syntax->kind != wrapper && syntax->kind != env)) {
      if (!line || !probe_operand(path, *syntax, *line, environment))
        emit(ProgramFact{ProgramFact::Kind::unfollowed, name});
      return watch.end_at_interpreter(*syntax, line, environment);
    }
    words = line->operands;
  }
}

}  // namespace xrun::doctor
