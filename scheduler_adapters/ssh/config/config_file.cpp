#include "scheduler_adapters/ssh/config/config_file.hpp"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"

namespace xrun::ssh {
namespace {

constexpr size_t largest_config_file = 16 << 20;
constexpr int deepest_include = 16;

struct IncludeRoots {
  std::string directory;
  std::string home;  // empty in the system's config, which may not use '~'
};

std::vector<std::string> split_arguments(std::string_view text) {
  std::vector<std::string> arguments;
  while (!(text = trim(text)).empty() && text.front() != '#') {
    const bool quoted = text.front() == '"';
    const size_t end = quoted ? text.find('"', 1) : text.find_first_of(" \t");
    if (quoted && end == std::string_view::npos) return {};
    const std::string_view word = quoted ? text.substr(1, end - 1) : text.substr(0, end);
    if (word.empty() || word.find_first_of("\\'\"") != std::string_view::npos) return {};
    arguments.emplace_back(word);
    text.remove_prefix(word.size() + (quoted ? 2 : 0));
    if (!text.empty() && text.front() != ' ' && text.front() != '\t') return {};
  }
  return arguments;
}

ConfigLine parse_line(std::string_view text) {
  const std::string_view keyword = text.substr(0, text.find_first_of(" \t="));
  std::string_view rest = trim(text.substr(keyword.size()));
  if (rest.starts_with('=')) rest.remove_prefix(1);
  return {.keyword = to_lower(keyword), .arguments = split_arguments(rest)};
}

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string include_pattern(const ConfigLine& line, const std::string& argument,
                            const IncludeRoots& roots) {
  const bool from_home = argument.starts_with("~/") && !roots.home.empty();
  if (argument.find_first_of("%$") != std::string::npos || (argument[0] == '~' && !from_home)) {
    fail("{} is not supported", line.description);
  }
  if (from_home) return roots.home + argument.substr(1);
  return argument[0] == '/' ? argument : roots.directory + "/" + argument;
}

bool others_can_change(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) != 0 || (status.st_uid != 0 && status.st_uid != getuid()) ||
         (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

ConfigFile read_config(const std::string& path, const IncludeRoots& roots, int depth) {
  if (depth > deepest_include) fail("{} is included too deeply", path);
  const std::optional<std::string> content = read_file(path, largest_config_file);
  if (!content && errno == ENOENT) return {};
  if (!content) fail_with_errno("cannot read " + path);
  const bool is_system_file = depth == 0 && roots.home.empty();
  if (!is_system_file && others_can_change(path)) fail("other users can change {}", path);

  ConfigFile file;
  int number = 0;
  for (std::string_view text : split(*content, '\n')) {
    ++number;
    text = trim(text);
    if (text.empty() || text.front() == '#') continue;
    ConfigLine& line = file.emplace_back(parse_line(text));
    line.description = fmt::format("{} ({}, line {})", quote(text), path, number);
    if (line.keyword != "include") continue;
    for (const std::string& argument : line.arguments) {
      for (const std::string& included : paths_matching(include_pattern(line, argument, roots))) {
        line.included.push_back(read_config(included, roots, depth + 1));
      }
    }
  }
  return file;
}

}  // namespace

ConfigLine parse_option(std::string_view text) {
  ConfigLine line = parse_line(text);
  line.description = "the option " + quote(text);
  line.is_option = true;
  return line;
}

ConfigFile read_user_config(const std::string& home) {
  return read_config(home + "/.ssh/config", {home + "/.ssh", home}, 0);
}

ConfigFile read_system_config(const std::string& directory) {
  return read_config(directory + "/ssh_config", {directory, ""}, 0);
}

}  // namespace xrun::ssh
