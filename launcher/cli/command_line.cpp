#include "launcher/cli/command_line.hpp"

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"
#include "launcher/cli/manual/help.hpp"
#include "launcher/cli/options/flag_parser.hpp"
#include "launcher/cli/settings/settings.hpp"

namespace xrun {
namespace {

using Words = std::span<const std::string>;

constexpr std::string_view own_flags_of_one_program = "-np -n -x --wdir";
constexpr std::string_view flags_that_mpirun_extends = "--map-by --bind-to";
constexpr std::string_view host_flags = "-H --host -hosts --hostfile -machinefile";

// A lone ':' is an ordinary argument, as in `cut -d : -f 1`, unless a launcher's flags follow.
bool begins_another_program(Words words, bool counts_with_c) {
  if (words.size() < 2 || words[0] != ":" || !words[1].starts_with('-')) return false;
  if (is_among_flags(words[1], "-env -wdir -host -hosts -hostfile -mca")) return true;
  const Words part(words.begin() + 1, std::find(words.begin() + 1, words.end(), ":"));
  const size_t places_for_count = is_among_flags(part[0], "-x -H -wd") ? part.size() : 1;
  for (size_t at = 0; at < part.size(); ++at) {
    if (part[at] == "-np" || (at < places_for_count && part[at] == "--np")) return true;
    const bool short_count = part[at] == "-n" || (counts_with_c && part[at] == "-c");
    if (short_count && at < places_for_count && at + 3 < words.size() &&
        parse_int(words[at + 2], 0, INT32_MAX)) {
      return true;
    }
  }
  return false;
}

class CommandLine final : public Translation {
 public:
  explicit CommandLine(Words words) : words_(words), own_(own_options(*this)) {}

  // With no environment, no defaults are read.
  Options read(const Environment* environment) && {
    read_program();
    if (options.answer) return std::move(options);
    while (!words_.empty()) {
      take_word();  // the ':'
      read_program();
    }
    if (show_config && (options.status || options.dry_run || options.doctor)) {
      refuse_input("--show-config does not go with --status, --dry-run or --doctor");
    }
    if (environment != nullptr && !options.status) apply_defaults(*this, own_, *environment);
    return std::move(options);
  }

  const std::string& flag() const override { return flag_; }

  std::string value_or_empty() override {
    if (touching_value_) return *std::exchange(touching_value_, std::nullopt);
    if (words_.empty()) refuse_input("{} needs a value", flag_);
    return take_word();
  }

  void as_own(const std::string& name, const std::optional<std::string>& text) override {
    const OwnOption* negated = negated_option(name);
    const OwnOption& option = negated != nullptr ? *negated : *find_option(own_, name);
    if (!is_among_flags(name, own_flags_of_one_program)) refuse_after_colon();
    if (option.defaults != Defaults::none) origins[option.key()] = "flag " + flag_;
    if (negated != nullptr) return option.clear();
    try {
      parse_flag(option, name, text);
    } catch (const Error& error) {
      if (is_among_flags(flag_, option.names)) throw;
      refuse_input("{}: {}", flag_, error.what());
    }
  }

  void read_flags(const std::vector<std::string>& inner) override {
    constexpr int deepest = 3;
    if (++depth_ > deepest) refuse_input("{} is nested too deeply", flag_);
    const Words outer_words = std::exchange(words_, inner);
    const std::string outer_flag = flag_;
    while (at_flag()) read_flag(take_word());
    if (!words_.empty()) {
      refuse_input("{} may hold only flags, not {}", outer_flag, quote(words_.front()));
    }
    words_ = outer_words;
    flag_ = outer_flag;
    --depth_;
  }

 private:
  bool at_flag() const {
    return !words_.empty() && words_[0].starts_with('-') && words_[0] != "--";
  }

  const std::string& take_word() { return std::exchange(words_, words_.subspan(1)).front(); }

  void read_program() {
    options.programs.emplace_back();
    while (at_flag()) read_flag(take_word());
    if (options.status && !options.status_job && !words_.empty()) {
      options.status_job = take_word();
      while (at_flag()) read_flag(take_word());
    }
    if (!words_.empty() && words_.front() == "--") take_word();
    if (options.programs.size() == 1) {
      options.answer = answer();
      if (!options.answer) settle_horovod_flags(*this);
    }
    while (!words_.empty() && !begins_another_program(words_, counts_with_c_)) {
      options.programs.back().argv.push_back(take_word());
    }
  }

  std::optional<std::string> answer() const {
    if (help_all) return full_help();
    if (help) return brief_help();
    if (help_migrating) return migrating_help();
    if (version) return "xrun " XRUN_VERSION "\n";
    return std::nullopt;
  }

  // For --no-NAME.
  const OwnOption* negated_option(std::string_view name) const {
    const std::string_view bare = without_dashes(name);
    if (!bare.starts_with("no-")) return nullptr;
    const auto option = std::ranges::find(own_, bare.substr(3), &OwnOption::key);
    return option != own_.end() && option->has_negation() ? &*option : nullptr;
  }

  // As in -n4 and -Ha,b. Where many long names begin with the letter, only a number may touch it.
  bool letter_touches_value(const std::string& word) const {
    const std::string letter = word.substr(0, 2);
    if (is_among_flags(letter, "-n -c -p"))
      return parse_int(word.substr(2), 0, INT32_MAX).has_value();
    const OwnOption* option = find_option(own_, letter);
    return word.size() > 2 && option != nullptr && !option->label.empty();
  }

  void read_flag(const std::string& word) {
    flag_ = word.substr(0, word.find('='));
    if (flag_ != word) touching_value_ = word.substr(flag_.size() + 1);
    if (const auto alternative = alternative_to(flag_)) {
      refuse_input("{} is not supported; {}", flag_, *alternative);
    }
    if (letter_touches_value(word) && find_option(own_, flag_) == nullptr &&
        find_foreign_flag(flag_) == nullptr) {
      flag_ = word.substr(0, 2);
      touching_value_ = word.substr(2);
    }
    counts_with_c_ = counts_with_c_ || flag_ == "-c";

    // Most launches never need the other launchers' tables.
    const OwnOption* own = find_option(own_, flag_);
    const bool is_only_own = own != nullptr && !is_among_flags(flag_, flags_that_mpirun_extends);
    if (const ForeignFlag* foreign = is_only_own ? nullptr : find_foreign_flag(flag_)) {
      if (foreign->scope == ForeignFlag::Scope::job) refuse_after_colon();
      if (foreign->values.empty()) refuse_touching_value();
      foreign->apply(*this);
    } else if (own != nullptr || negated_option(flag_) != nullptr) {
      const bool takes_value = own != nullptr && !own->label.empty();
      if (is_among_flags(flag_, "--status") && touching_value_) options.status_job = value();
      if (!takes_value) refuse_touching_value();
      as_own(flag_, takes_value ? std::optional(value()) : std::nullopt);
    } else {
      refuse_unknown(word);
    }
  }

  void refuse_touching_value() const {
    if (touching_value_) refuse_input("{} takes no value", flag_);
  }

  void refuse_after_colon() const {
    if (options.programs.size() == 1) return;
    refuse_input("{} must come before the first program; {}", flag_,
                 is_among_flags(flag_, host_flags)
                     ? "list all hosts there, and the programs take their slots in order"
                     : "after ':', only -np, -x, -env, --mca and --wdir may be given");
  }

  [[noreturn]] void refuse_unknown(const std::string& word) const {
    std::vector<std::string> names;
    const auto add = [&](std::string_view some) {
      for (const std::string_view name : split_words(some)) names.emplace_back(name);
    };
    for (const OwnOption& option : own_) {
      add(option.names);
      if (option.has_negation()) add(option.negation());
    }
    for (const FlagFamily& family : foreign_families()) {
      for (const ForeignFlag& foreign : family.flags) add(foreign.names);
    }
    if (is_among_flags(flag_, "--no-config")) {
      refuse_input("to read no file of defaults, give --config /dev/null");
    }
    refuse_input("unknown option {}{}", quote(word),
                 did_you_mean(flag_, names, "; see xrun --help-all and --help-migrating"));
  }

  Words words_;
  std::vector<OwnOption> own_;
  std::string flag_;
  std::optional<std::string> touching_value_;
  bool counts_with_c_ = false;
  int depth_ = 0;
};

void check_status_request(const Options& options) {
  const ProgramOptions& program = options.programs.front();
  if (!program.argv.empty() || program.ranks != 0 || options.programs.size() > 1 ||
      options.host_list || options.hostfile || options.dry_run || options.doctor ||
      options.report) {
    refuse_input("--status starts nothing; it takes only a job, --stacks and --json");
  }
  if (options.status_job == "") refuse_input("--status was given an empty job id");
}

void check_combination(const Options& options) {
  if (options.status) return check_status_request(options);
  if (options.stacks) refuse_input("--stacks goes with --status");
  for (const ProgramOptions& program : options.programs) {
    const bool alone = options.programs.size() == 1;
    if (program.argv.empty() && !((options.dry_run || options.doctor) && alone)) {
      refuse_input("no program to run; see xrun --help");
    }
    if (program.ranks == 0 && !alone) refuse_input("with several programs, each needs its own -np");
  }
  if (options.host_list && options.hostfile) refuse_input("give -H or --hostfile, not both");
  if (options.dry_run && options.doctor) refuse_input("give --dry-run or --doctor, not both");
  if (options.json && !options.dry_run && !options.doctor) {
    refuse_input("--json goes with --dry-run or --doctor, or with --status or --show-config");
  }
  if (options.gpus_per_rank && options.gpu_binding == GpuBinding::none) {
    refuse_input("--gpus-per-rank has no effect with --gpu-bind none");
  }
  const CpuBinding binding = options.cpus.binding;
  if (options.cpus.cores_per_rank > 0 &&
      (binding == CpuBinding::socket || binding == CpuBinding::numa)) {
    refuse_input("PE=N binds ranks to cores, so it cannot go with --bind-to socket or numa");
  }
}

Options settled(Options options) {
  if (!options.answer) check_combination(options);
  // In a flat tree, no host is lost with another.
  if (options.min_ranks > 0) options.fanout = max_ranks;
  return options;
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  return settled(CommandLine(arguments).read(nullptr));
}

Options parse_options(const std::vector<std::string>& arguments, const Environment& environment) {
  return settled(CommandLine(arguments).read(&environment));
}

}  // namespace xrun
