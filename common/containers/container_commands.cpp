#include "common/containers/container_commands.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/containers/script_words.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr int most_scripts = 16;
constexpr size_t most_script_bytes = 1 << 16;
constexpr size_t first_line_bytes = 128;

bool is_shell(std::string_view path) {
  constexpr std::string_view shells[] = {"sh", "ash", "bash", "dash", "ksh", "zsh", "csh", "tcsh"};
  return is_among(path.substr(path.rfind('/') + 1), shells);
}

// Empty unless it is a regular file.
std::string start_of_file(const std::string& path, size_t bytes) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string text(bytes, '\0');
  text.resize(read_available(file.get(), text.data(), text.size()).value_or(0));
  return text;
}

// Conditions, functions and here-documents, any of which may keep a command from running.
bool has_branches(std::string_view text, const std::vector<std::vector<std::string>>& commands) {
  const auto holds = [text](const char* mark) { return text.find(mark) != std::string::npos; };
  return std::ranges::any_of(std::array{"&&", "||", "<<", "()"}, holds) ||
         std::ranges::any_of(commands, [](const std::vector<std::string>& words) {
           constexpr std::string_view keywords[] = {"if",   "fi",     "case",
                                                    "esac", "switch", "function"};
           return is_among(words[0], keywords);
         });
}

// Where a command was found.
struct Place {
  std::string name = "the command";
  bool may_not_run = false;
};

class ContainerSearch {
 public:
  explicit ContainerSearch(const ProcessSpec& rank)
      : directory_(rank.directory), environment_(rank.environment) {
    search_command(rank.argv, {}, true);
  }

  std::vector<ContainerCommand> found;

 private:
  void search_command(std::span<const std::string> words, const Place& place, bool is_ranks_own) {
    bool follows_shell = false;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      const bool is_program = i == 0 || (i == 1 && words[0] == "exec");
      if (auto command = read_container_command(words.subspan(i), is_program, environment_)) {
        if (place.may_not_run) command->doubtful_in = place.name;
        found.push_back(std::move(*command));
      } else if (word.starts_with('-')) {
        continue;
      } else if (follows_shell && words[i - 1].starts_with('-') && words[i - 1].ends_with('c')) {
        if (++scripts_ <= most_scripts) search_script(word, place);
      } else if (const size_t equals = word.find('='); equals != std::string::npos) {
        if (word.starts_with("APPTAINER") || word.starts_with("SINGULARITY")) {
          environment_[word.substr(0, equals)] = word.substr(equals + 1);
        }
      } else if (words[0] == "unset") {
        environment_.erase(word);
      } else if (follows_shell ||
                 (i == 0 && (is_ranks_own || word.find('/') != std::string::npos))) {
        search_file(word, place.may_not_run);
      } else if (word.ends_with(".sh")) {
        search_file(word, place.may_not_run || !is_program);  // or a mere argument
      }
      follows_shell = is_shell(word);
    }
  }

  void search_script(std::string_view text, const Place& place) {
    const auto commands = commands_in_script(text);
    const bool may_skip = place.may_not_run || has_branches(text, commands);
    int loops = 0;
    for (const auto& words : commands) {
      if (words[0] == "do") ++loops;
      if (words[0] == "done") --loops;
      if (words[0] == "echo" || words[0] == "printf") continue;
      search_command(words, {place.name, may_skip || loops > 0}, false);
    }
  }

  void search_file(const std::string& name, bool may_not_run) {
    if (name.find('$') != std::string::npos || is_shell(name) || ++scripts_ > most_scripts) return;
    const Place place{quote(name), may_not_run};
    std::optional<std::string> path;
    if (name.find('/') == std::string::npos) path = find_in_path(name, environment_);
    if (!path) path = directory_ / name;
    const std::string start = start_of_file(*path, first_line_bytes);
    bool is_script = start.find('\0') == std::string::npos;  // a text with no #! line goes to sh
    if (start.starts_with("#!")) {
      const auto line = commands_in_script(start.substr(0, start.find('\n')).substr(2));
      if (line.empty()) return;
      // An image that is run as a program.
      if (line[0].back() == "run-singularity") return search_script("singularity run image", place);
      is_script = std::ranges::any_of(line[0], is_shell);
    }
    if (is_script) search_script(start_of_file(*path, most_script_bytes), place);
  }

  std::filesystem::path directory_;
  Environment environment_;
  int scripts_ = 0;
};

}  // namespace

std::vector<ContainerCommand> find_container_commands(const ProcessSpec& rank) {
  const std::optional<std::string> users_word = lookup(rank.environment, container_variable);
  if (users_word == "0") return {};
  std::vector<ContainerCommand> found = ContainerSearch(rank).found;
  if (users_word == "1") {
    for (ContainerCommand& command : found) command.doubtful_in.clear();
  }
  return found;
}

std::vector<CleaningWarning> warn_of_cleaning(const std::vector<ContainerCommand>& containers) {
  std::vector<CleaningWarning> warnings;
  for (const ContainerCommand& container : containers) {
    if (!container.cleaning) continue;
    const std::string& script = container.doubtful_in;
    CleaningWarning warning{
        fmt::format("{}{} keeps the job's variables out of the container, so each rank will run "
                    "alone, as a world of one",
                    script.empty() ? "" : script + " has a container command; if it runs, ",
                    container.cleaning->cause),
        container.cleaning->remedy};
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(std::move(warning));
  }
  return warnings;
}

}  // namespace xrun
