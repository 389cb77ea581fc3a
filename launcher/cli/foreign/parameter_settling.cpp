// Gathers the parameters of mpirun and mpiexec from flags and variables, and applies their rows.
#include <algorithm>
#include <filesystem>
#include <utility>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/launcher_parameters.hpp"
#include "launcher/plan/layout.hpp"

namespace xrun {
namespace {

bool is_named_in(std::string_view names, std::string_view name) {
  return std::ranges::count(split_words(names), name) > 0;
}

// Launchers hand their variables on to their ranks, and have acted on them already.
bool is_inside_any_rank(const Environment& environment) {
  return std::ranges::any_of(std::initializer_list<const char*>{"XRUN_RANK", "OMPI_COMM_WORLD_RANK",
                                                                "MPI_LOCALRANKID", "PALS_RANKID"},
                             [&](const char* name) { return environment.contains(name); });
}

// Slurm, LSF and sites name the scheduler as Hydra's launcher in every job, which is what xrun does
// anyway. That launcher's program and arguments are then no remote shell's.
void drop_schedulers_launchers(LauncherParameters& variables, const LauncherParameters& flags) {
  static constexpr std::string_view families[][2] = {
      {"HYDRA_LAUNCHER HYDRA_BOOTSTRAP",
       "HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC HYDRA_LAUNCHER_EXTRA_ARGS"},
      {"I_MPI_HYDRA_BOOTSTRAP",
       "I_MPI_HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"}};
  const LauncherParameter* flag = find_parameter(flags, launcher_parameters);
  for (const auto& [launchers, details] : families) {
    const LauncherParameter* launcher =
        flag != nullptr ? flag : find_parameter(variables, launchers);
    if (launcher != nullptr && is_schedulers_launcher(launcher->text)) {
      for (const std::string_view name : split_words(details)) {
        auto detail = variables.extract(std::string(name));
        if (detail && name.ends_with("_ARGS")) variables.emplace("plm_slurm_args", detail.mapped());
      }
    }
    std::erase_if(variables, [names = launchers](const auto& each) {
      return is_named_in(names, each.first) && is_schedulers_launcher(each.second.text);
    });
  }
}

// xrun gives srun this flag itself, where it is needed.
std::string without_slurms_flag(std::string text) {
  constexpr std::string_view flag = "--external-launcher";
  if (const size_t at = text.find(flag); at != std::string::npos) text.erase(at, flag.size());
  return std::string(trim(text));
}

LauncherParameters parameters_among(const Environment& environment) {
  LauncherParameters found;
  for (const std::string_view prefix :
       {"OMPI_MCA_", "PRTE_MCA_", "HYDRA_", "I_MPI_", "MPIEXEC_", "MPICH_PORT", "PALS_"}) {
    for (auto at = environment.lower_bound(prefix);
         at != environment.end() && at->first.starts_with(prefix); ++at) {
      const std::string name =
          prefix.ends_with("_MCA_") ? at->first.substr(prefix.size()) : at->first;
      const std::string text = without_slurms_flag(at->second);
      if (!text.empty() && is_launcher_parameter(name))
        found.try_emplace(name, LauncherParameter{at->first, text});
    }
  }
  return found;
}

// Acts as the flag of one parameter's row, on a copy of the choices.
class ParameterTranslation final : public Translation {
 public:
  ParameterTranslation(const Translation& so_far, const LauncherParameter& given,
                       const Environment& environment)
      : Translation(so_far),
        so_far_(so_far),
        given_(given),
        environment_(environment),
        values_{given.text} {}

  const std::string& flag() const override { return given_.who; }
  std::string value_or_empty() override { return values_.back(); }

  void as_own(const std::string& name, const std::optional<std::string>& text) override {
    const bool is_negated = name.starts_with("--no-");
    const OwnOption& option = *find_option(table_, is_negated ? "--" + name.substr(5) : name);
    const bool adds_to_flags =
        option.key() == "ssh-option" && so_far_.origins.contains(option.key());
    if (!adds_to_flags && is_decided(name, option)) return;
    if (option.defaults != Defaults::none && !adds_to_flags) origins[option.key()] = origin();
    if (is_negated) return option.clear();
    option.set(flag(), text.value_or(""));
  }

  // One flag, and its value if it has one.
  void read_flags(const std::vector<std::string>& words) override {
    values_.push_back(words.back());
    if (const ForeignFlag* foreign = find_foreign_flag(words.front())) {
      foreign->apply(*this);
    } else {
      as_own(words.front(), words.back());
    }
    values_.pop_back();
  }

  void apply(const ParameterRow& row) {
    if (row.apply != nullptr) return row.apply(*this, environment_);
    const std::string name(row.flag);
    const ForeignFlag* foreign = find_foreign_flag(name);
    const bool is_switch =
        foreign != nullptr ? foreign->values.empty() : find_option(table_, name)->label.empty();
    if (!is_switch || parse_their_switch(flag(), given_.text)) read_flags({name, given_.text});
  }

  bool is_decided(std::string_view name) const {
    return is_decided(name, *find_option(table_, name));
  }

 private:
  std::string origin() const { return given_.is_from_flag ? "flag " + given_.who : given_.who; }

  bool is_decided(std::string_view name, const OwnOption& option) const {
    const Options& before = so_far_.options;
    if (name == "-N") return before.placement.per_node.has_value();
    if (name == "--universe-size") return before.universe_size.has_value();
    if (name == "--wdir") return before.directory.has_value();
    return so_far_.origins.contains(option.key()) ||
           (!given_.is_from_flag &&
            !trim(lookup(environment_, option.variable()).value_or("")).empty());
  }

  const Translation& so_far_;
  const LauncherParameter& given_;
  const Environment& environment_;
  std::vector<std::string> values_;
  std::vector<OwnOption> table_ = own_options(*this);
};

// Assumed of a pipe, which can be read only once.
bool has_counts(const std::optional<std::string>& list, const std::optional<std::string>& file) {
  std::error_code ignored;
  if (file && std::filesystem::is_fifo(*file, ignored)) return true;
  try {
    return (list || file) &&
           std::ranges::any_of(read_named_hosts(list, file).hosts, &Host::is_counted);
  } catch (const Error&) {
    return false;  // the plan will tell of it
  }
}

bool any_host_has_count(const Options& options) {
  return has_counts(options.host_list, options.hostfile) ||
         std::ranges::any_of(options.programs, [](const ProgramOptions& program) {
           return has_counts(program.host_list, program.hostfile);
         });
}

// Completes "does not hold ". Empty if it holds.
std::string_view reason_to_give_way(const ParameterRow& row, const LauncherParameter& given,
                                    const ParameterTranslation& t, const Environment& environment) {
  constexpr std::string_view decided = "where another setting decides that";
  constexpr std::string_view in_job = "in a scheduler's job";
  const Options& options = t.options;
  const PlacementRules& rules = options.placement;
  const CpuPlacement& cpus = options.cpus;
  const bool is_in_job = detect_scheduler(environment) != Scheduler::none;
  const bool fixes_counts =
      rules.per_node || rules.per_unit > 0 || rules.rank_file || rules.sequential;
  const auto give_way_if = [&](bool holds) { return holds ? decided : ""; };
  switch (row.subject) {
    case Subject::hosts_outside_jobs:
      if (is_in_job) return in_job;
      [[fallthrough]];
    case Subject::hosts: return give_way_if(options.host_list || t.is_decided("--hostfile"));
    case Subject::ranks: return give_way_if(requested_ranks(options.programs).has_value());
    case Subject::ranks_per_host: {
      const std::string respect =
          lookup(environment, "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT").value_or("1");
      const bool is_intels = given.who.ends_with("I_MPI_PERHOST");
      if (is_intels && is_in_job && !options.host_list && !options.hostfile &&
          parse_their_switch("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT", respect))
        return in_job;
      if (is_intels && !fixes_counts && any_host_has_count(options))
        return "where the hosts have counts";
      return give_way_if(fixes_counts);
    }
    case Subject::mapping:
      // ":OVERSUBSCRIBE" names no policy, and so adds to any.
      return give_way_if(!given.text.starts_with(':') &&
                         (t.is_decided("--map-by") || rules.rank_file ||
                          (fixes_counts && to_lower(given.text).starts_with("ppr"))));
    case Subject::ranking: return give_way_if(rules.rank_by != RankBy::as_mapped);
    case Subject::binding:
      return give_way_if(t.is_decided("--bind-to") ||
                         (!given.is_from_flag &&
                          (rules.rank_file || (row.apply != nullptr &&
                                               (cpus.map_unit != CpuUnit::none ||
                                                cpus.cores_per_rank > 0 || !cpus.only.empty())))));
    case Subject::cores:
      return give_way_if(row.flag == "--cpu-list" ? !cpus.only.empty() : cpus.cores_per_rank > 0);
    case Subject::start_method:
      // Sites set these to get round Hydra's trouble with a scheduler, and ssh would lose its GPUs.
      if (!given.is_from_flag && row.names == launcher_parameters &&
          detect_scheduler(environment)->traits.starter.make != nullptr)
        return in_job;
      return give_way_if(t.is_decided("--launcher") || t.is_decided("--srun-args"));
    case Subject::remote_shell: return give_way_if(t.is_decided("--remote-shell"));
    case Subject::option: return give_way_if(t.is_decided(row.flag));
    case Subject::slots:
    case Subject::nothing_else: break;
  }
  return "";
}

// Sites set policies for everyone, and one that xrun lacks must not stop a job that never meant it.
bool is_policy(const ParameterRow& row) {
  return row.subject == Subject::mapping || row.subject == Subject::ranking ||
         row.subject == Subject::binding || row.subject == Subject::start_method ||
         row.flag == "-membind";
}

// Returns its effect, for --show-config.
std::string apply_row(const ParameterRow& row, const LauncherParameter& given, Translation& t,
                      const Environment& environment) {
  // --map-by core binds to cores only where no flag says otherwise.
  if (row.subject == Subject::binding && given.is_from_flag && t.origins.contains("map-by") &&
      t.origins.contains("bind-to") && t.origins["map-by"] == t.origins["bind-to"]) {
    t.origins.erase("bind-to");
  }
  ParameterTranslation trial(t, given, environment);
  std::string_view reason = reason_to_give_way(row, given, trial, environment);
  try {
    if (reason.empty()) trial.apply(row);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    if (given.is_from_flag || !is_policy(row)) {
      if (text.starts_with(given.who)) throw;
      refuse_input("{}: {}", given.who, text);
    }
    t.options.remarks.push_back(fmt::format("{} has no effect: {}", given.who, text));
    return "none: not supported";
  }
  if (!given.is_from_flag && trial.options.cpus.contradicts_itself())
    reason = "where PE=N and a binding disagree";
  const bool may_do_nothing = row.subject == Subject::start_method ||
                              (row.subject == Subject::binding && row.apply != nullptr);
  if (reason.empty() && may_do_nothing && trial.origins == t.origins) return "none here";
  if (reason.empty() && !given.is_from_flag && trial.options.forks_on_this_host &&
      !t.options.forks_on_this_host) {
    trial.options.remarks.push_back(
        fmt::format("{} makes ssh start the agents on other hosts, where they may lack the job's "
                    "GPUs; --launcher auto overrides it",
                    given.who));
  }
  if (reason.empty()) {
    static_cast<Choices&>(t) = std::move(static_cast<Choices&>(trial));
    return fmt::format("as {}", row.flag);
  }
  if (given.is_from_flag)
    t.options.remarks.push_back(fmt::format("{} does not hold {}", given.who, reason));
  return fmt::format("none {}", reason);
}

void name_unsupported(Translation& t, bool names_variables) {
  std::vector<std::string> variables;
  for (const auto& [name, given] : t.mpirun.parameters) {
    if (has_row(name)) continue;
    if (given.is_from_flag) {
      t.options.remarks.push_back(fmt::format(
          "{} is passed to the ranks, but does not change how xrun starts them", given.who));
    } else if (names_variables) {
      variables.push_back(harmless(given.who));
      t.foreign_variables.push_back({given.who, given.text, "none: not supported"});
    }
  }
  if (variables.empty()) return;
  t.options.remarks.push_back(
      fmt::format("not supported, and only passed to the ranks: {}", list_some(variables)));
}

}  // namespace

const LauncherParameter* find_parameter(const LauncherParameters& given, std::string_view names) {
  const LauncherParameter* first = nullptr;
  for (const std::string_view name : split_words(names)) {
    const auto found = given.find(name);
    if (found == given.end()) continue;
    if (found->second.is_from_flag) return &found->second;
    if (first == nullptr) first = &found->second;
  }
  return first;
}

bool has_row(std::string_view name) {
  return std::ranges::any_of(parameter_rows(), [&](const ParameterRow& row) {
    return row.names.find(name) != std::string_view::npos && is_named_in(row.names, name);
  });
}

bool is_launcher_parameter(std::string_view name) {
  if (is_among(name, parameters_without_meaning)) return false;
  return is_among(name, launchers_mca_parameters) || is_among(name, unsupported_parameters) ||
         has_row(name);
}

void settle_launcher_parameters(Translation& t, const Environment& environment,
                                bool laid_out_elsewhere) {
  expand_later_variable_lists(t, environment);
  LauncherParameters& parameters = t.mpirun.parameters;
  LauncherParameters variables = parameters_among(environment);
  if (variables.empty() && parameters.empty()) return;
  drop_schedulers_launchers(variables, parameters);

  const bool is_inner = is_inside_any_rank(environment);
  if (is_inner || laid_out_elsewhere) {
    std::erase_if(variables, [&](const auto& each) {
      const auto& [name, given] = each;
      if (is_named_in(shell_parameters, name) || is_named_in(shell_argument_parameters, name))
        return false;
      t.foreign_variables.push_back(
          {given.who, given.text,
           is_inner ? "none inside a rank" : "none with another launcher's flags"});
      return true;
    });
  }
  parameters.merge(variables);
  if (parameters.empty()) return;

  for (const bool from_flags : {true, false}) {
    for (const ParameterRow& row : parameter_rows()) {
      const LauncherParameter* given = find_parameter(parameters, row.names);
      if (given == nullptr) continue;
      // A shell and its arguments apply together, once.
      const LauncherParameter* shell = find_parameter(parameters, shell_parameters);
      if (row.names == shell_argument_parameters && shell != nullptr) {
        if (!from_flags && !given->is_from_flag)
          t.foreign_variables.push_back({given->who, given->text, "with " + shell->who});
        continue;
      }
      if (given->is_from_flag != from_flags) continue;
      const std::string effect = apply_row(row, *given, t, environment);
      if (!from_flags) t.foreign_variables.push_back({given->who, given->text, effect});
    }
  }
  name_unsupported(t, !is_inner);
}

std::string name_variables_in_effect(const Translation& t) {
  std::vector<std::string> named;
  for (const auto& [name, value, effect] : t.foreign_variables) {
    if (!effect.starts_with("none") && effect != "as nothing")
      named.push_back(fmt::format("{}={} ({})", name, quote(value), effect));
  }
  return named.empty() ? "" : "other launchers' variables took effect: " + join(named, ", ");
}

}  // namespace xrun
