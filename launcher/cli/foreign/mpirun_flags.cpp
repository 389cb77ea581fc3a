// The flags of mpirun and mpiexec for programs, their environment, output and starting.
#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/file_of_words.hpp"
#include "launcher/cli/foreign/launcher_parameters.hpp"
#include "scheduler_adapters/hosts/origin.hpp"

namespace xrun {
namespace {

void note_parameter(Translation& t, const std::string& name, const std::string& text) {
  if (!is_launcher_parameter(name) || trim(text).empty()) return;
  const std::string who = t.flag() + " " + name;
  if (t.options.programs.size() > 1) {
    const LauncherParameter* earlier = find_parameter(t.mpirun.parameters, name);
    if (earlier != nullptr && earlier->text == text) return;
    if (has_row(name)) refuse_input("{} must come before the first program", who);
  }
  t.mpirun.parameters[name] = {who, text, true};
}

// Hydra takes both NAME VALUE and NAME=VALUE.
std::pair<std::string, std::string> name_and_value(Translation& t) {
  const std::string first = t.value();
  const size_t equals = first.find('=');
  if (equals == std::string::npos) return {first, t.value_or_empty()};
  if (equals == 0) refuse_input("{} takes NAME VALUE, not {}", t.flag(), quote(first));
  return {first.substr(0, equals), first.substr(equals + 1)};
}

// Intel's mpiexec reads its own variables among those that it is to set.
void note_intels_variable(Translation& t, const std::string& name, const std::string& text) {
  if (!name.starts_with("I_MPI_") || !is_launcher_parameter(name) || trim(text).empty()) return;
  LauncherParameter& parameter = t.mpirun.parameters[name];
  if (!parameter.is_from_flag) parameter = {t.flag() + " " + name, text};
}

void set_for_all_programs(Translation& t) {
  const auto [name, text] = name_and_value(t);
  note_intels_variable(t, name, text);
  t.options.exports.push_back(name + "=" + text);
}

void set_for_one_program(Translation& t) {
  const auto [name, text] = name_and_value(t);
  if (t.options.programs.size() == 1) {
    note_intels_variable(t, name, text);
  } else if (name.starts_with("I_MPI_PIN")) {
    t.options.remarks.push_back(
        fmt::format("{} after a ':' has no effect; all programs are bound alike", quote(name)));
  }
  t.options.programs.back().exports.push_back(name + "=" + text);
}

std::function<void(Translation&)> mca_parameter(const std::string& prefix) {
  return [prefix](Translation& t) {
    const std::string key = t.value();
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (!std::ranges::all_of(key, is_plain)) {
      refuse_input("{} takes a parameter's name and then its value, not {}", t.flag(), quote(key));
    }
    const std::string text = t.value_or_empty();
    const bool is_programs_list = key == "mca_base_env_list" && t.options.programs.size() > 1;
    if (!is_programs_list && prefix != "PMIX_MCA_") note_parameter(t, key, text);
    t.set_variable(prefix + key, text);
  };
}

// A flag that only sets an MCA parameter of the library: to its value, or else to `fixed`.
ForeignFlag sets_mca(const std::string& key, std::string names, std::string values,
                     const std::string& fixed = "") {
  std::string meaning = fmt::format("--mca {} {}", key, values + fixed);
  return {std::move(names), std::move(values), std::move(meaning), [key, fixed](Translation& t) {
            t.set_variable("OMPI_MCA_" + key, fixed.empty() ? t.value() : fixed);
          }};
}

// For a flag that would only add to what is printed, which is no reason to refuse a job.
ForeignFlag taken_with_remark(std::string names, const std::string& instead) {
  return {std::move(names), "", "no effect: " + instead, [instead](Translation& t) {
            t.options.remarks.push_back(fmt::format("{} has no effect; {}", t.flag(), instead));
          }};
}

ForeignFlag always_so_for(std::string names, std::string values, const std::string& what) {
  return {std::move(names), std::move(values), "not needed: " + what,
          [](Translation& t) { t.value(); }};
}

void put_in_front(Translation& t, const std::string& variable, const std::string& folders) {
  std::string& front = t.options.path_prefixes[variable];
  front += (front.empty() ? "" : ":") + folders;
}

void take_prefix(Translation& t) {
  const std::string folder = t.value();
  put_in_front(t, "PATH", folder + "/bin");
  put_in_front(t, "LD_LIBRARY_PATH", folder + "/lib");
}

void forward_only_listed(Translation& t) {
  const std::string names = t.value();
  for (const std::string_view name : split(names, ',')) {
    if (!name.empty()) t.as_own("-x", std::string(name));
  }
  t.options.forwards_environment = false;
}

// A line has flags, or else KEY = VALUE for --mca.
void take_tuning_files(Translation& t) {
  const std::string paths = t.value();
  for (const std::string_view path : split(paths, ',')) {
    for (const WordsOfLine& line : read_file_of_words(std::string(path), "tuning file")) {
      const std::string text = join(line.words, " ");
      const size_t equals = text.find('=');
      std::vector<std::string> flags = line.words;
      if (!text.starts_with('-') && equals != std::string::npos) {
        flags = {"--mca", std::string(trim(text.substr(0, equals))),
                 std::string(trim(text.substr(equals + 1)))};
      }
      with_origin(line.origin, [&] { t.read_flags(flags); });
    }
  }
}

// Open MPI's -s is another flag, and takes no value.
void take_intels_input_rank(Translation& t) {
  const std::string rank = t.value();
  if (rank == "none" || parse_int(rank, 0, INT32_MAX)) return t.as_own("--stdin", rank);
  refuse_input(
      "-s takes the one rank that reads stdin, not {}; xrun copies no program to the hosts",
      quote(rank));
}

void take_output_folder(Translation& t, const std::string& folder) {
  const std::string lower = to_lower(folder);
  if (lower.ends_with("nocopy") || lower.ends_with(":nojobid")) {
    refuse_input("{} takes only a folder; redirect xrun's output to hide it", t.flag());
  }
  t.as_own("--output-dir", folder);
}

// Open MPI 5 gathers several of version 4's flags in one list.
using Directives = std::vector<std::pair<std::string_view, const char*>>;

std::string names_of(const Directives& known) {
  std::vector<std::string> names;
  for (const auto& each : known) names.emplace_back(split_words(each.first).front());
  return join(names, ", ");
}

void take_directives(Translation& t, const Directives& known) {
  const std::string list = t.value();
  for (const std::string_view directive : split(list, ',')) {
    const size_t equals = directive.find('=');
    const auto found = std::ranges::find_if(known, [&](const auto& each) {
      return is_word_of(each.first, directive.substr(0, equals));
    });
    if (found == known.end()) {
      refuse_input("{} takes {}, not {}", t.flag(), names_of(known), quote(directive));
    }
    t.read_flags(
        {fmt::format("{}{}", found->second, directive.substr(std::min(equals, directive.size())))});
  }
}

ForeignFlag list_of_directives(std::string name, const Directives& known) {
  return {std::move(name), "WHAT,...", names_of(known),
          [known](Translation& t) { take_directives(t, known); }};
}

std::vector<ForeignFlag> other_mpirun_flags() {
  return {
      {"--app -configfile", "FILE", "a program and its flags on each line, as if joined by ':'",
       [](Translation& t) {
         if (t.mpirun.program_file) refuse_input("give only one --app or -configfile");
         t.mpirun.program_file = t.value();
       }},
      {"--mca --gmca --omca", "KEY VALUE", "-x OMPI_MCA_KEY=VALUE; xrun acts on mpirun's own",
       mca_parameter("OMPI_MCA_"), ForeignFlag::Scope::program},
      {"--pmixmca --gpmixmca", "KEY VALUE", "-x PMIX_MCA_KEY=VALUE", mca_parameter("PMIX_MCA_")},
      {"--prtemca", "KEY VALUE", "ssh, mapping and binding settings", mca_parameter("PRTE_MCA_")},
      {"--tune", "FILE", "its --mca and -x flags, or its lines of KEY = VALUE", take_tuning_files},
      sets_mca("mca_base_param_file_prefix", "-am", "FILE"),
      sets_mca("ompi_stream_buffering", "--stream-buffering", "N"),
      sets_mca("mpi_initial_errhandler", "--initial-errhandler", "NAME"),
      sets_mca("ompi_display_comm", "--display-comm", "", "mpi_init"),
      sets_mca("ompi_display_comm", "--display-comm-finalize", "", "mpi_finalize"),
      {"-genv", "NAME VALUE", "-x NAME=VALUE, for all programs", set_for_all_programs,
       ForeignFlag::Scope::program},
      {"-env", "NAME VALUE", "the same, for one of the programs joined by ':'", set_for_one_program,
       ForeignFlag::Scope::program},
      {"-genvlist -envlist", "NAME,...", "forward only these variables to other hosts",
       forward_only_listed},
      {"-genvexcl -envexcl", "NAME,...", "forward all variables but these",
       [](Translation& t) {
         const std::string names = t.value();
         for (const std::string_view name : split(names, ','))
           t.mpirun.unforwarded.emplace_back(name);
       }},
      {"-genvnone -envnone", "", "forward none but those of -x",
       [](Translation& t) { t.options.forwards_environment = false; }},
      {"--prefix", "DIR", "DIR/bin and DIR/lib lead the ranks' PATH and LD_LIBRARY_PATH",
       take_prefix},
      {"--path", "DIR", "leads the ranks' PATH",
       [](Translation& t) { put_in_front(t, "PATH", t.value()); }},
      for_one_program(same_as("--wdir", "-wd -gwdir", "DIR")),

      gives_parameter("HYDRA_LAUNCHER", "-bootstrap -launcher", "NAME",
                      "ssh, rsh, fork or a scheduler"),
      gives_parameter("HYDRA_LAUNCHER_EXEC", "-launcher-exec -bootstrap-exec", "COMMAND",
                      "--remote-shell"),
      gives_parameter("HYDRA_LAUNCHER_EXTRA_ARGS", "-bootstrap-exec-args", "'ARGS'",
                      "the arguments of that, or of ssh"),
      same_as("--nic", "-iface", "NAME"),

      {"--output-filename", "DIR", "--output-dir",
       [](Translation& t) { take_output_folder(t, t.value()); }},
      {"-s", "RANK", "--stdin", take_intels_input_rank},
      same_as("--tag-output", "-l -prepend-rank --label"),
      same_as("--timestamp-output", "-prepend-timestamp"),
      {"-prepend-pattern", "TEXT", "--tag-output, whatever the text",
       [](Translation& t) {
         t.options.remarks.push_back(
             fmt::format("{} {} gives only each line's rank", t.flag(), quote(t.value())));
         t.as_own("--tag-output", std::nullopt);
       }},
      {"--merge-stderr-to-stdout", "", "the ranks' stderr goes to stdout",
       [](Translation& t) { t.options.merge_stderr = true; }},
      list_of_directives("--output", {{"tag tag-detailed tag-fullname rank", "--tag-output"},
                                      {"timestamp", "--timestamp-output"},
                                      {"merge merge-stderr-to-stdout", "--merge-stderr-to-stdout"},
                                      {"dir directory", "--output-filename"}}),
      {"--report-bindings", "", "print each rank's CPUs and GPU",
       [](Translation& t) { t.options.cpus.report = true; }},
      {"--display-map --display-allocation --display-devel-map --display-devel-allocation "
       "-print-rank-map",
       "", "print the hosts, their slots and their ranks, and run",
       [](Translation& t) { t.options.show_plan = true; }},
      list_of_directives("--display", {{"map map-devel", "--display-map"},
                                       {"allocation alloc", "--display-allocation"},
                                       {"bindings bind", "--report-bindings"}}),
      list_of_directives("--runtime-options",
                         {{"timeout", "--timeout"},
                          {"donotlaunch", "--do-not-launch"},
                          {"show-progress", "--show-progress"},
                          {"get-stack-traces", "--get-stack-traces"},
                          {"report-state-on-timeout", "--report-state-on-timeout"}}),
      same_as("--dry-run", "--do-not-launch"),
      same_as("--verbose", "--debug-daemons --debug-devel --show-progress"),
      taken_with_remark("-print-all-exitcodes", "--report FILE has each rank's status"),
      taken_with_remark("--get-stack-traces --report-state-on-timeout",
                        "xrun --status JOB --stacks shows them while the job runs"),

      for_one_program(always_so("--allow-run-as-root", "root may run xrun")),
      for_one_program(always_so("-genvall -envall", "the environment is forwarded")),
      always_so("--noprefix", "there is no prefix unless one is given"),
      always_so("-disable-x", "X is not forwarded"),
      always_so("-q --quiet -silent-abort", "xrun reports only trouble"),
      always_so("--leave-session-attached", "agents stay attached"),
      always_so("--novm", "agents start only where ranks do"),
      always_so("--do-not-resolve -disable-hostname-propagation", "xrun proves its addresses"),
      always_so_for("-localhost", "NAME", "likewise; --nic limits them"),
      always_so_for("--personality", "NAME", "all MPIs are served"),
      always_so("--no-transfer", "programs are not copied"),
      always_so("--line-buffer -ordered-output", "output comes in whole lines"),
      always_so("--abort-on-failure --disable-recovery", "a failed rank ends the job"),
      always_so("--no-vni", "xrun asks for no Slingshot VNI"),
      always_so("-pmi-port", "PMI is served on a port"),
      always_so_for("--pmi", "KIND", "PMI and PMIx are both served"),
      always_so_for("-rmk", "NAME", "the scheduler is detected"),
      always_so_for("-demux -topolib", "NAME", "these choose parts of Hydra"),
  };
}

}  // namespace

ForeignFlag for_one_program(ForeignFlag flag) {
  flag.scope = ForeignFlag::Scope::program;
  return flag;
}

ForeignFlag short_for(std::string names, const std::string& line) {
  return {std::move(names), "", line,
          [line](Translation& t) { t.read_flags(split_quoted(t.flag(), line)); }};
}

ForeignFlag gives_parameter(const std::string& parameter, std::string names, std::string values,
                            std::string meaning) {
  return {std::move(names), std::move(values), std::move(meaning), [parameter](Translation& t) {
            std::string text = t.value();
            t.mpirun.parameters[parameter] = {t.flag(), std::move(text), true};
          }};
}

std::vector<ForeignFlag> mpirun_flags() {
  std::vector<ForeignFlag> flags = mpirun_placement_flags();
  std::ranges::move(other_mpirun_flags(), std::back_inserter(flags));
  return flags;
}

}  // namespace xrun
