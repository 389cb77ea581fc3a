// `fill-template IN OUT` makes the man page or a completion script at build time, by replacing
// each @NAME@ with what the tables of options say.
#include <algorithm>
#include <cstdio>
#include <utility>

#include "common/error.hpp"
#include "common/os/fd.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"
#include "launcher/cli/manual/help.hpp"
#include "launcher/cli/settings/other_variables.hpp"

using namespace xrun;

namespace {

using Parts = std::map<std::string, std::string>;

std::string roff(std::string_view text) {
  return replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
}

std::string man_item(std::string_view names, std::string_view label, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR{}\n{}\n", replace_all(roff(names), " ", "\\fR, \\fB"),
                     label.empty() ? "" : fmt::format(" \\fI{}\\fR", roff(label)), roff(text));
}

void add_man_page(const std::vector<OwnOption>& table, Parts& parts) {
  parts["VERSION"] = XRUN_VERSION;
  parts["MAN_EXAMPLES"] = roff(replace_all(help_examples.substr(2), "\n  ", "\n"));
  std::string_view section;
  for (const OwnOption& option : table) {
    std::string& text = parts["MAN_OPTIONS"];
    if (std::exchange(section, option.section) != option.section) {
      text += fmt::format(".SS {}\n", option.section);
    }
    text += man_item(option.names, option.label, describe_option(option));
    if (option.defaults == Defaults::none) continue;
    text += fmt::format(".br\nSetting: \\fB{}\\fR, \\fB{}\\fR{}\n", roff(option.key()),
                        option.variable(),
                        option.defaults == Defaults::outermost ? " (not inside a rank)" : "");
    if (option.has_negation()) {
      text += fmt::format(".br\nUndone by \\fB{}\\fR\n", roff(option.negation()));
    }
  }
  for (const FlagFamily& family : foreign_families()) {
    parts["MAN_FOREIGN"] += fmt::format(".SS {}\n", family.title);
    for (const ForeignFlag& flag : family.flags) {
      parts["MAN_FOREIGN"] += man_item(flag.names, flag.values, flag.meaning);
    }
  }
  for (const auto& [name, text] : other_variables)
    parts["MAN_VARIABLES"] += man_item(name, "", text);
}

// How a value is completed, as the templates name it: a choice is its own list.
std::string value_kind(std::string_view label) {
  if (label.find('|') != std::string_view::npos) return replace_all(label, "|", " ");
  if (label == "FILE") return "@file";
  if (label == "DIR") return "@folder";
  if (label == "LIST") return "@host";
  if (label == "NIC,...") return "@interface";
  return label == "NAME[=VALUE]" ? "@variable" : "@other";
}

std::string zsh_value(std::string_view label) {
  const std::map<std::string, std::string> actions = {{"@file", "_files"},
                                                      {"@folder", "_files -/"},
                                                      {"@host", "_sequence _hosts"},
                                                      {"@interface", "_sequence _net_interfaces"},
                                                      {"@variable", "_parameters -g \"*export*\""},
                                                      {"@other", " "}};
  const std::string kind = value_kind(label);
  return fmt::format(":{}:{}", replace_all(label, ":", "\\:"),
                     actions.contains(kind) ? actions.at(kind) : "(" + kind + ")");
}

// A flag with no text is not offered, but its values are known not to be the program.
void add_completion(std::string_view name, std::string_view labels, std::string_view text,
                    Parts& parts) {
  const std::vector<std::string_view> values = split_words(labels);
  if (!text.empty()) parts["BASH_OPTIONS"] += fmt::format("    {}\n", name);
  if (!values.empty()) {
    const std::string line = fmt::format("    {}) count={} kind={} ;;\n", without_dashes(name),
                                         values.size(), shell_word(value_kind(values[0])));
    if (!parts["BASH_VALUES"].ends_with(line)) parts["BASH_VALUES"] += line;
  }
  std::string spec = fmt::format("{}*{}{}", text.empty() ? "!" : "", name,
                                 values.size() == 1 && name.starts_with("--") ? "=" : "");
  if (!text.empty()) spec += "[" + replace_all(replace_all(text, "[", "\\["), "]", "\\]") + "]";
  for (const std::string_view value : values) spec += zsh_value(value);
  parts["ZSH_OPTIONS"] += fmt::format("  '{}'\n", replace_all(spec, "'", "'\\''"));
}

void add_completions(const std::vector<OwnOption>& table, Parts& parts) {
  for (const OwnOption& option : table) {
    for (const std::string_view name : split_words(option.names)) {
      add_completion(name, option.label, describe_option(option), parts);
    }
    if (!option.has_negation()) continue;
    add_completion(option.negation(), "", fmt::format("undo --{}", option.key()), parts);
  }
  for (const FlagFamily& family : foreign_families()) {
    for (const ForeignFlag& flag : family.flags) {
      for (const std::string_view name : split_words(flag.names)) {
        for (const char* dashes : {"-", "--"}) {
          const std::string spelt = fmt::format("{}{}", dashes, without_dashes(name));
          if (find_option(table, name) == nullptr) add_completion(spelt, flag.values, "", parts);
        }
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) refuse_input("usage: fill-template IN OUT");
  std::optional<std::string> text = read_file(argv[1], 1 << 20);
  if (!text) fail_with_errno(argv[1]);

  Choices untouched;
  const std::vector<OwnOption> table = own_options(untouched);
  Parts parts;
  add_man_page(table, parts);
  add_completions(table, parts);
  for (const auto& [name, part] : parts) {
    text = replace_all(*text, "@" + name + (part.ends_with('\n') ? "@\n" : "@"), part);
  }

  FILE* out = std::fopen(argv[2], "w");
  if (out == nullptr || std::fputs(text->c_str(), out) < 0 || std::fclose(out) != 0) {
    fail_with_errno(argv[2]);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
