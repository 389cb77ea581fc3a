#include "launcher/cli/command_line.hpp"

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/flag_parser.hpp"
#include "launcher/cli/manual/help.hpp"
#include "launcher/cli/settings/settings.hpp"

namespace xrun {
namespace {

using Words = FlagParser::Words;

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

std::optional<std::string> answer_to(const Choices& choices) {
  if (choices.help_all) return full_help();
  if (choices.help) return brief_help();
  if (choices.help_migrating) return migrating_help();
  if (choices.version) return "xrun " XRUN_VERSION "\n";
  return std::nullopt;
}

// Reads a program's flags and arguments. Returns the words from the next program's ':' on.
Words read_program(FlagParser& parser, Words words) {
  Options& options = parser.options;
  options.programs.emplace_back();
  words = parser.parse(words);
  if (options.status && !options.status_job && !words.empty()) {
    options.status_job = words.front();
    words = parser.parse(words.subspan(1));
  }
  if (!words.empty() && words.front() == "--") words = words.subspan(1);
  if (options.programs.size() == 1) {
    options.answer = answer_to(parser);
    if (!options.answer) settle_horovod_flags(parser);
  }
  while (!words.empty() && !begins_another_program(words, parser.counts_with_c())) {
    options.programs.back().argv.push_back(words.front());
    words = words.subspan(1);
  }
  return words;
}

// With no environment, no defaults are read.
Options read_command_line(Words words, const Environment* environment) {
  FlagParser parser(words);
  Options& options = parser.options;
  words = read_program(parser, words);
  if (options.answer) return std::move(options);
  while (!words.empty()) words = read_program(parser, words.subspan(1));
  if (parser.show_config && (options.status || options.dry_run || options.doctor)) {
    refuse_input("--show-config does not go with --status, --dry-run or --doctor");
  }
  if (environment != nullptr && !options.status)
    apply_defaults(parser, parser.table(), *environment);
  return std::move(options);
}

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
  return settled(read_command_line(arguments, nullptr));
}

Options parse_options(const std::vector<std::string>& arguments, const Environment& environment) {
  return settled(read_command_line(arguments, &environment));
}

}  // namespace xrun
