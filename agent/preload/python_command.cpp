#include "agent/preload/python_command.hpp"

#include <filesystem>
#include <fstream>

#include "common/text/text.hpp"

namespace xrun {
namespace {

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::filesystem::path locate(const std::string& name, const ProcessSpec& process) {
  const bool is_path = name.find('/') != std::string::npos;
  return std::filesystem::path(process.directory) /
         (is_path ? name : find_in_path(name, process.environment).value_or(name));
}

// As much as the kernel looks at.
std::string start_of(const std::filesystem::path& file) {
  std::string start(256, '\0');
  std::ifstream(file).read(start.data(), std::ssize(start));
  return start;
}

// A script may be called python too, and would then run once for all ranks. That is harmless in
// the shims of pyenv and its kin, which only choose a version.
bool is_interpreter(const std::string& name, const ProcessSpec& process) {
  if (!file_name(name).starts_with("python")) return false;
  const std::filesystem::path file = locate(name, process);
  return start_of(file).starts_with("\177ELF") || file.parent_path().filename() == "shims";
}

}  // namespace

std::optional<std::vector<std::string>> find_python_command(const ProcessSpec& process) {
  if (is_interpreter(process.argv.front(), process)) return process.argv;
  const std::string start = start_of(locate(process.argv.front(), process));
  if (!start.starts_with("#!")) return std::nullopt;
  const auto line = split_words(split(start, '\n').front().substr(2));
  auto word = line.begin();
  if (word != line.end() && file_name(*word) == "env" && ++word != line.end() && *word == "-S")
    ++word;
  if (word == line.end() || !is_interpreter(std::string(*word), process)) return std::nullopt;
  return std::vector<std::string>(word, line.end());
}

}  // namespace xrun
