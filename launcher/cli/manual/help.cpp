#include "launcher/cli/manual/help.hpp"

#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

constexpr size_t screen_width = 79;
constexpr size_t text_column = 28;

constexpr std::string_view main_options =
    "-np -H --hostfile -N -x --tag-output --timeout --dry-run --doctor --status -v";

std::string help_row(std::string_view left, std::string_view right) {
  std::string text;
  std::string line = " ";
  const auto add_words = [&](std::string_view words, size_t indent) {
    for (const std::string_view word : split_words(words)) {
      if (line.size() + 1 + word.size() > screen_width) {
        text += std::exchange(line, std::string(indent - 1, ' ')) + "\n";
      }
      line += fmt::format(" {}", word);
    }
  };
  add_words(left, 4);
  if (line.size() + 2 > text_column) text += std::exchange(line, "") + "\n";
  line.resize(text_column - 1, ' ');
  add_words(right, text_column);
  return text + line + "\n";
}

std::string option_row(const OwnOption& option, bool with_negation) {
  std::vector<std::string> names;
  for (const std::string_view name : split_words(option.names)) {
    const bool negates = with_negation && option.has_negation() && name.starts_with("--");
    names.push_back(negates ? fmt::format("--[no-]{}", option.key()) : std::string(name));
  }
  return help_row(fmt::format("{} {}", join(names, ", "), option.label), describe_option(option));
}

std::string help_opening() {
  return fmt::format(
      "Runs a program on many ranks: here, over ssh, or inside a Slurm or SGE job.\n{}\n"
      "Usage: xrun [options] program [args...] [: -np N program [args...]]...\n",
      help_examples);
}

}  // namespace

std::string describe_option(const OwnOption& option) {
  const std::string usual = option.show && !option.label.empty() ? option.show() : "";
  if (usual.empty()) return std::string(option.text);
  return fmt::format("{} ({})", option.text,
                     option.label == "TIME" && usual == "0" ? "none" : usual);
}

std::string brief_help() {
  Choices untouched;
  const std::vector<OwnOption> table = own_options(untouched);
  std::string help = help_opening();
  for (const std::string_view name : split_words(main_options)) {
    help += option_row(*find_option(table, name), false);
  }
  return help +
         "\nxrun --help-all lists all options, and --help-migrating those taken from\n"
         "mpirun, torchrun and others. See also: man xrun\n";
}

std::string full_help() {
  Choices untouched;
  std::string help = help_opening();
  std::string_view section;
  for (const OwnOption& option : own_options(untouched)) {
    if (std::exchange(section, option.section) != option.section) {
      help += fmt::format("\n{}:\n", option.section);
    }
    help += option_row(option, true);
  }
  return help +
         "\nTIME is seconds, or 90s, 5m, 1h; 0 turns a deadline off. Defaults come from\n"
         "~/.config/xrun/config.json and XRUN_OPT_* variables, and --no-NAME undoes one.\n";
}

std::string migrating_help() {
  std::string help = "xrun also takes these flags, with one dash or two, and with _ for -.\n";
  for (const FlagFamily& family : foreign_families()) {
    help += fmt::format("\n{}:\n", family.title);
    for (const ForeignFlag& flag : family.flags) {
      help += help_row(flag.names + " " + flag.values, flag.meaning);
    }
  }
  return help + "\nTheir other flags are refused, with what to use instead.\n";
}

}  // namespace xrun
