#include "launcher/cli/flag_parser.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr std::string_view own_flags_of_one_program = "-np -n -x --wdir";
constexpr std::string_view flags_that_mpirun_extends = "--map-by --bind-to";

}  // namespace

FlagParser::FlagParser(Words command_line)
    : table_(own_options(*this)), app_(make_app(command_line)) {}

FlagParser::~FlagParser() = default;

std::string FlagParser::OwnFlag::long_name() const {
  return is_negated ? option.negation() : fmt::format("--{}", option.key());
}

std::optional<FlagParser::OwnFlag> FlagParser::find_own_flag(std::string_view name) const {
  if (const OwnOption* option = find_option(table_, name)) return OwnFlag{*option, false};
  const std::string_view bare = without_dashes(name);
  if (!bare.starts_with("no-")) return std::nullopt;
  const auto option = std::ranges::find(table_, bare.substr(3), &OwnOption::key);
  if (option == table_.end() || !option->has_negation()) return std::nullopt;
  return OwnFlag{*option, true};
}

// The word without its value, which follows '=' or a single letter, as in -n4 and -Ha,b. Where many
// long names begin with the letter, only a number may follow it.
std::string FlagParser::flag_in(const std::string& word) const {
  std::string name = word.substr(0, word.find('='));
  if (name.size() <= 2 || name.starts_with("--") || find_option(table_, name) != nullptr) {
    return name;
  }
  const std::string letter = name.substr(0, 2);
  const OwnOption* option = find_option(table_, letter);
  const bool has_value = is_among_flags(letter, "-n -c -p -r -t")
                             ? parse_int(word.substr(2), 0, INT32_MAX).has_value()
                             : option != nullptr && !option->label.empty();
  return has_value && !alternative_to(name) && find_foreign_flag(name) == nullptr ? letter : name;
}

// CLI11 learns only of the flags that appear in `words`. Registering all takes a million
// instructions, which is more than the whole of a dry run.
std::unique_ptr<CLI::App> FlagParser::make_app(Words words) {
  auto app = std::make_unique<CLI::App>();
  app->set_help_flag();
  app->prefix_command();
  for (const std::string& word : words) {
    const auto own = word.starts_with('-') ? find_own_flag(flag_in(word)) : std::nullopt;
    if (!own || app->get_option_no_throw(own->long_name()) != nullptr) continue;
    const auto on_use = [this, takes_value = own->takes_value()](const CLI::results_t& values) {
      if (takes_value && values.front().empty()) refuse_input("{} needs a value", flag_);
      as_own(flag_, values.front());
      advance_to_own_flag();
      return true;
    };
    CLI::Option* option = app->add_option(own->long_name(), on_use)->trigger_on_parse();
    if (!own->takes_value()) option->expected(0);
  }
  return app;
}

void FlagParser::turn_to(Words words) { app_ = make_app(words); }

FlagParser::Words FlagParser::parse_with(CLI::App& app, Words words) {
  std::vector<std::string> outer = std::exchange(unread_, {words.rbegin(), words.rend()});
  try {
    if (advance_to_own_flag()) app.parse(unread_);
  } catch (const CLI::ArgumentMismatch&) {
    refuse_input("{} needs a value", flag_);
  }
  return words.last(std::exchange(unread_, std::move(outer)).size());
}

// Runs before each flag that CLI11 reads, since only there can a flag be told from a value. It acts
// on other launchers' flags, and leaves xrun's next one spelt as CLI11 knows it.
bool FlagParser::advance_to_own_flag() {
  while (!unread_.empty() && unread_.back().starts_with('-') && unread_.back() != "--") {
    const std::string word = take_word();
    flag_ = flag_in(word);
    const std::string_view rest = std::string_view(word).substr(flag_.size());
    if (!rest.empty()) attached_value_ = rest.substr(rest.starts_with('=') ? 1 : 0);
    if (const auto alternative = alternative_to(flag_)) {
      refuse_input("{} is not supported; {}", flag_, *alternative);
    }
    counts_with_c_ = counts_with_c_ || flag_ == "-c";

    // Most launches never need the other launchers' tables.
    const std::optional<OwnFlag> own = find_own_flag(flag_);
    if (own && !is_among_flags(flag_, flags_that_mpirun_extends) && !names_hydras_launcher()) {
      unread_.push_back(long_form(*own));
      return true;
    }
    const ForeignFlag* foreign = find_foreign_flag(flag_);
    if (foreign == nullptr) refuse_unknown(word);
    if (foreign->scope == ForeignFlag::Scope::job) {
      if (skip_if_repeated(*foreign)) continue;
      refuse_after_colon();
    }
    if (foreign->values.empty()) refuse_attached_value();
    foreign->apply(*this);
  }
  return false;
}

// Hydra's -launcher has more values than xrun's.
bool FlagParser::names_hydras_launcher() const {
  if (!is_among_flags(flag_, "--launcher")) return false;
  const std::string name = attached_value_.value_or(unread_.empty() ? "" : unread_.back());
  return std::ranges::count(split(start_method_names(), '|'), name) == 0 &&
         (is_word_of("fork rsh", name) || is_schedulers_launcher(name));
}

// People give each program the same --bind-to or -ppn, which then hold for the job.
bool FlagParser::skip_if_repeated(const ForeignFlag& foreign) {
  size_t values =
      split_words(foreign.values).size() - (attached_value_ && !foreign.values.empty() ? 1 : 0);
  values = std::min(values, unread_.size());
  std::vector<std::string> use(unread_.end() - static_cast<ptrdiff_t>(values), unread_.end());
  if (attached_value_) use.push_back(*attached_value_);
  use.push_back(foreign.names);
  if (options.programs.size() == 1) {
    jobs_flags_.push_back(std::move(use));
    return false;
  }
  if (std::ranges::count(jobs_flags_, use) == 0) return false;
  unread_.resize(unread_.size() - values);
  attached_value_.reset();
  return true;
}

std::string FlagParser::take_word() {
  std::string word = std::move(unread_.back());
  unread_.pop_back();
  return word;
}

// CLI11 would let a switch have a value, and would take the word after "--NAME=" for its value.
std::string FlagParser::long_form(OwnFlag own) {
  if (own.option.key() == "status" && attached_value_) options.status_job = value();
  if (!own.takes_value()) refuse_attached_value();
  return attached_value_ ? own.long_name() + "=" + value() : own.long_name();
}

void FlagParser::as_own(const std::string& name, const std::optional<std::string>& text) {
  const auto [option, is_negated] = find_own_flag(name).value();
  if (options.programs.size() > 1 && is_among_flags(name, "-H --host --hostfile")) {
    ProgramOptions& program = options.programs.back();
    if (option.key() == "hostfile") program.hostfile = text;
    if (option.key() == "host")
      program.host_list = program.host_list ? *program.host_list + "," + text.value_or("") : text;
    return;
  }
  if (!is_among_flags(name, own_flags_of_one_program)) {
    const OwnFlag own{option, is_negated};
    std::vector<std::string> use = {own.long_name(), own.takes_value() ? text.value_or("") : ""};
    if (options.programs.size() > 1 && std::ranges::count(jobs_flags_, use) > 0) return;
    refuse_after_colon();
    jobs_flags_.push_back(std::move(use));
  }
  if (option.defaults != Defaults::none) origins[option.key()] = "flag " + flag_;
  if (is_negated) return option.clear();
  try {
    option.set(name, text.value_or(""));
  } catch (const Error& error) {
    if (is_among_flags(flag_, option.names)) throw;
    refuse_input("{}: {}", flag_, error.what());
  }
}

std::string FlagParser::value_or_empty() {
  if (attached_value_) return *std::exchange(attached_value_, std::nullopt);
  if (unread_.empty()) refuse_input("{} needs a value", flag_);
  return take_word();
}

void FlagParser::read_flags(const std::vector<std::string>& words) {
  constexpr int deepest = 3;
  if (++depth_ > deepest) refuse_input("{} is nested too deeply", flag_);
  const std::string outer_flag = flag_;
  const Words rest = parse_with(*make_app(words), words);
  if (!rest.empty())
    refuse_input("{} may hold only flags, not {}", outer_flag, quote(rest.front()));
  flag_ = outer_flag;
  --depth_;
}

void FlagParser::refuse_attached_value() const {
  if (attached_value_) refuse_input("{} takes no value", flag_);
}

void FlagParser::refuse_after_colon() const {
  if (options.programs.size() == 1) return;
  refuse_input(
      "{} must come before the first program; after ':', only -np, -H, --hostfile, -x, -env, --mca "
      "and --wdir may be given",
      flag_);
}

void FlagParser::refuse_unknown(const std::string& word) const {
  std::vector<std::string> names;
  const auto add = [&](std::string_view some) {
    for (const std::string_view name : split_words(some)) names.emplace_back(name);
  };
  for (const OwnOption& option : table_) {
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

}  // namespace xrun
