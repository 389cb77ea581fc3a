// What a wrapper such as env, or an interpreter such as python, is asked to run.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace xrun::doctor {

// Options after which the operand is no file, such as sh -c, are left out on purpose: at any option
// that is not listed the examination stops, rather than take a word for what it is not.
struct Syntax {
  enum class Kind { wrapper, env, python, shell, node, interpreter };

  Kind kind;
  std::string_view names;
  std::string_view switches;
  std::string_view with_value;           // attached, or in the next word
  std::string_view with_attached_value;  // which may be empty
  size_t own_operands = 0;               // before the command
};

const Syntax* syntax_of(std::string_view path);

struct CommandLine {
  struct Option {
    std::string name;
    std::optional<std::string> value;
  };
  std::vector<Option> options;
  std::span<const std::string> operands;
};

// Nothing if it holds an option that the syntax lacks. Python's options end with its -m or -c.
std::optional<CommandLine> parse_command_line(const Syntax& syntax,
                                              std::span<const std::string> words);

}  // namespace xrun::doctor
