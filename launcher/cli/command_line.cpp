#include "launcher/cli/command_line.hpp"

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/net/interfaces.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/flag_parser.hpp"
#include "launcher/cli/foreign/file_of_words.hpp"
#include "launcher/cli/manual/help.hpp"
#include "launcher/cli/settings/settings.hpp"
#include "launcher/plan/plan.hpp"
#include "scheduler_adapters/hosts/origin.hpp"

namespace xrun {
namespace {

using Words = FlagParser::Words;

// Of a launcher that joins programs with ':', which torchrun does not.
bool is_launchers_flag(std::string_view name, const FlagParser& parser) {
  return find_option(parser.table(), name) != nullptr || alternative_to(name) ||
         std::ranges::any_of(mpirun_flags(), [&](const ForeignFlag& flag) {
           return is_among_flags(name, flag.names);
         });
}

// A lone ':' is an ordinary argument, as in `cut -d : -f 1`, unless a launcher's flags follow.
bool begins_another_program(Words words, const FlagParser& parser) {
  if (words.size() < 2 || words[0] != ":" || !words[1].starts_with('-')) return false;
  constexpr std::string_view only_launchers_have =
      "-env -envall -envlist -envnone -genv -wdir -host -hosts -hostfile -machinefile -machine "
      "-mca -ppn -perhost -npernode -map-by -bind-to -cpu-bind";
  const std::string first = words[1].substr(0, words[1].find('='));
  if (is_among_flags(words[1], only_launchers_have)) return true;
  const Words part(words.begin() + 1, std::find(words.begin() + 1, words.end(), ":"));
  if (part[0] == "-H" && part.size() > 2 && !part[1].starts_with('-')) return true;
  const size_t places_for_count = is_launchers_flag(first, parser) ? part.size() : 1;
  for (size_t at = 0; at < part.size(); ++at) {
    if (part[at] == "-np" || (at < places_for_count && part[at] == "--np")) return true;
    const bool short_count = part[at] == "-n" || (parser.counts_with_c() && part[at] == "-c");
    if (short_count && at < places_for_count && at + 3 < words.size() &&
        parse_int(words[at + 2], 0, INT32_MAX)) {
      return true;
    }
  }
  return false;
}

std::optional<std::string> answer_to(const Choices& choices) {
  if (choices.help_all) return full_help();
  if (choices.help) return brief_help();
  if (choices.help_migrating) return migrating_help();
  if (choices.version) return "xrun " XRUN_VERSION "\n";
  return std::nullopt;
}

// Reads the last program's flags and arguments. Returns the words from the next program's ':' on.
Words read_program(FlagParser& parser, Words words) {
  Options& options = parser.options;
  words = parser.parse(words);
  if (options.status && !options.status_job && !words.empty()) {
    options.status_job = words.front();
    words = parser.parse(words.subspan(1));
  }
  if (!words.empty() && words.front() == "--") words = words.subspan(1);
  if (options.programs.size() == 1) options.answer = answer_to(parser);
  while (!words.empty() && !begins_another_program(words, parser)) {
    options.programs.back().argv.push_back(words.front());
    words = words.subspan(1);
  }
  return words;
}

void read_programs(FlagParser& parser, Words words) {
  words = read_program(parser, words);
  while (!words.empty() && !parser.options.answer) {
    parser.options.programs.emplace_back();
    words = read_program(parser, words.subspan(1));
  }
}

// A line with only flags joins the next, and one with no count and no hosts has one rank.
void read_programs_in_file(FlagParser& parser, const std::string& path) {
  std::vector<ProgramOptions>& programs = parser.options.programs;
  if (programs.size() > 1 || !programs.front().argv.empty()) {
    refuse_input("the programs are in {}, so the command line must name none", quote(path));
  }
  for (WordsOfLine& line : read_file_of_words(path, "program file")) {
    if (line.words.back() == ":") line.words.pop_back();
    if (line.words.empty()) continue;
    if (!programs.back().argv.empty()) programs.emplace_back();
    parser.turn_to(line.words);
    with_origin(line.origin, [&] { read_programs(parser, line.words); });
  }
  if (programs.front().argv.empty()) refuse_input("program file {} names no program", quote(path));
  if (programs.size() == 1) return;
  for (ProgramOptions& program : programs) {
    if (program.ranks == 0 && !parser.options.has_own_hosts(program)) program.ranks = 1;
  }
}

// Only those that say how another host is reached. A bad file must not hide a job on this one.
void apply_defaults_for_status(FlagParser& parser, const Environment& environment) {
  static constexpr std::string_view keys[] = {"agent-path", "remote-shell", "ssh-option"};
  std::vector<OwnOption> table = parser.table();
  std::erase_if(table, [](const OwnOption& option) { return !is_among(option.key(), keys); });
  try {
    apply_defaults(parser, table, environment);
  } catch (const Error& error) {
    parser.options.remarks.push_back(
        fmt::format("going on without the settings: {}", error.what()));
  }
}

// With no environment, no defaults are read.
Invocation read_command_line(Words words, const Environment* environment) {
  FlagParser parser(words);
  Options& options = parser.options;
  options.programs.emplace_back();
  read_programs(parser, words);
  if (options.answer) return {std::move(options)};
  if (const auto path = parser.mpirun.program_file) read_programs_in_file(parser, *path);
  // As in Open MPI, the file is then for all the programs, and -H picks the first one's hosts.
  if (options.programs.size() > 1 && options.hostfile)
    std::swap(options.host_list, options.programs.front().host_list);
  settle_horovod_flags(parser);
  if (parser.show_config && (options.status || options.dry_run || options.doctor)) {
    refuse_input("--show-config does not go with --status, --dry-run or --doctor");
  }
  if (options.status) {
    if (environment != nullptr && options.status_job)
      apply_defaults_for_status(parser, *environment);
    return {std::move(options)};
  }
  const Environment no_variables;
  const Environment& variables = environment != nullptr ? *environment : no_variables;
  settle_torchrun_flags(parser, variables);
  settle_launcher_parameters(parser, variables, parser.torchrun.say_where_ranks_run);
  if (environment != nullptr) apply_defaults(parser, parser.table(), variables);
  return {.options = std::move(options),
          .variables_in_effect = name_variables_in_effect(parser),
          .nics_are_for_several_hosts = parser.origins["nic"].ends_with("HYDRA_IFACE"),
          .unforwarded = std::move(parser.mpirun.unforwarded)};
}

void check_status_request(const Options& options) {
  const ProgramOptions& program = options.programs.front();
  if (!program.argv.empty() || program.ranks != 0 || options.programs.size() > 1 ||
      options.host_list || options.hostfile || options.dry_run || options.doctor ||
      options.report || options.html_report) {
    refuse_input("--status starts nothing; it takes only a job, --stacks, --follow and --json");
  }
  if (options.follow && options.stacks)
    refuse_input("give --follow or --stacks, not both; taking stacks pauses the ranks");
  if (options.status_job == "") refuse_input("--status was given an empty job id");
}

void check_layout(const Options& options) {
  const PlacementRules& rules = options.placement;
  if (options.cpus.contradicts_itself()) {
    refuse_input(
        "PE=N binds ranks to cores, so it cannot go with --bind-to socket, numa or a cache");
  }
  if (options.cpus.one_each && options.cpus.only.empty())
    refuse_input("an ORDERED binding needs --cpu-list");
  if (rules.sequential && (!options.hostfile || options.host_list))
    refuse_input("--map-by seq needs --hostfile, and no -H");
  if ((rules.rank_file || rules.sequential) &&
      (rules.per_node || rules.per_unit > 0 || rules.skips_this_host ||
       options.has_hosts_for_one_program())) {
    refuse_input(
        "{} names each rank's host, so it cannot go with -N, ppr, --nolocal or hosts after a ':'",
        rules.rank_file ? "a rank file" : "--map-by seq");
  }
}

void check_growth(const Options& options) {
  const MembershipOptions& membership = options.membership;
  const char* flag = membership.discovery_script ? "--host-discovery-script" : "--max-np";
  if (options.torchrun.join)
    refuse_input("{} cannot go with one xrun on each node; use --nnodes MIN:MAX", flag);
  if (const std::string_view obstacle = options.obstacle_to_growth(); !obstacle.empty())
    refuse_input("{} cannot go with {}", flag, obstacle);
  if (membership.discovery_script && (options.host_list || options.hostfile))
    refuse_input("give {} or a list of hosts, not both", flag);
  if (membership.discovery_script && options.torchrun.stays_here)
    refuse_input("{} cannot go with torchrun's flags for one node; give --nnodes MIN:MAX", flag);
  for (const auto& [name, ranks] :
       {std::pair("--min-np", options.min_ranks), {"-np", options.programs.front().ranks}}) {
    if (ranks > membership.most_ranks())
      refuse_input("{} is {}, but --max-np is {}", name, ranks, membership.most_ranks());
  }
}

void check_membership(const Options& options) {
  const MembershipOptions& membership = options.membership;
  if (membership.may_grow()) check_growth(options);
  if (membership.discovery_script == "") refuse_input("--host-discovery-script needs a file");
  if (membership.health_check == "") refuse_input("--health-check needs a command");
  if (membership.spare_nodes == 0) return;
  const PlacementRules& rules = options.placement;
  if (rules.rank_file || rules.sequential || options.has_hosts_for_one_program())
    refuse_input("--spare-nodes needs one list of hosts, and no host for each rank or program");
  if (const auto& join = options.torchrun.join;
      join && membership.spare_nodes >= join->nodes.most) {
    refuse_input("--spare-nodes {} leaves no node for the ranks, since --nnodes is {}",
                 membership.spare_nodes, join->nodes.text());
  }
}

void check_combination(const Options& options) {
  if (options.status) return check_status_request(options);
  if (options.stacks) refuse_input("--stacks goes with --status");
  if (options.follow) refuse_input("--follow goes with --status");
  for (const ProgramOptions& program : options.programs) {
    const bool alone = options.programs.size() == 1;
    if (program.argv.empty() && !((options.dry_run || options.doctor) && alone)) {
      refuse_input("no program to run; see xrun --help");
    }
    if (program.ranks == 0 && !alone && !options.has_own_hosts(program))
      refuse_input("with several programs, each needs its own -np");
  }
  if (options.dry_run && options.doctor) refuse_input("give --dry-run or --doctor, not both");
  if (options.json && !options.dry_run && !options.doctor) {
    refuse_input("--json goes with --dry-run or --doctor, or with --status or --show-config");
  }
  if (options.gpus_per_rank && options.gpu_binding == GpuBinding::none) {
    refuse_input("--gpus-per-rank has no effect with --gpu-bind none");
  }
  check_layout(options);
  check_membership(options);
}

Invocation settled(Invocation invocation) {
  Options& options = invocation.options;
  try {
    if (!options.answer) check_combination(options);
  } catch (const Error& error) {
    refuse_input("{}", invocation.explain(error.what()));
  }
  return invocation;
}

}  // namespace

void Invocation::finish(Plan& plan) {
  // A site names its compute nodes' network, which a login node or a container may lack.
  const bool is_one_host = plan.nodes.size() == 1 && !options.torchrun.join;
  if (nics_are_for_several_hosts &&
      (is_one_host || select_interfaces(list_interfaces(), options.nics).empty())) {
    options.nics.clear();
  }
  for (const std::string& name : unforwarded) plan.launch.forwarded.erase(name);
}

std::string Invocation::explain(std::string_view failure) const {
  if (variables_in_effect.empty()) return std::string(failure);
  return fmt::format("{}; {}", failure, variables_in_effect);
}

Options parse_options(const std::vector<std::string>& arguments) {
  return settled(read_command_line(arguments, nullptr)).options;
}

Invocation parse_invocation(const std::vector<std::string>& arguments,
                            const Environment& environment) {
  return settled(read_command_line(arguments, &environment));
}

}  // namespace xrun
