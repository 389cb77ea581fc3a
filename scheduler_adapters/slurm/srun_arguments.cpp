#include "scheduler_adapters/slurm/srun_arguments.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

struct RefusedFlags {
  std::string_view letters;
  std::string_view names;
  std::string_view advice;
};

constexpr RefusedFlags refused_srun_flags[] = {
    {"NnwFxrm",
     "nodes ntasks ntasks-per-node ntasks-per-core ntasks-per-socket ntasks-per-gpu "
     "ntasks-per-tres tasks-per-node nodelist nodefile exclude relative distribution het-group",
     "srun starts one agent on each node; place the ranks with -np, -N and -H"},
    {"c", "cpus-per-task cpu-bind cpu_bind mem-bind mem_bind hint exact exclusive",
     "an agent needs all of its node's share; bind the ranks with --bind-to"},
    {"", "gpus-per-task gpu-bind tres-per-task tres-bind",
     "an agent needs all of its node's GPUs; use --gpus-per-rank and --gpu-bind"},
    {"ioel", "input output error label pty",
     "the agents' streams are xrun's own; use --stdin, --output-dir and --tag-output"},
    {"", "mpi", "xrun serves MPI itself; leave it out"},
    {"E", "export preserve-env", "xrun passes the variables on; force one with -x"},
    {"D", "chdir", "use --wdir"},
    {"KW", "kill-on-bad-exit wait", "xrun ends the job when a rank fails; leave it out"},
    {"ZhV", "multi-prog bcast jobid no-allocate test-only help usage version",
     "srun must run xrun's agent in this job"}};

// Flags that are also the start of a refused one.
constexpr std::string_view whole_srun_flags[] = {"gpus", "mem"};
constexpr std::string_view srun_letters_alone = "EHklOQsuvXZhV";

// srun takes any start of a name for the name.
void check_long_flag(std::string_view who, std::string_view name) {
  if (std::ranges::count(whole_srun_flags, name) > 0) return;
  for (const RefusedFlags& refused : refused_srun_flags) {
    for (const std::string_view each : split_words(refused.names)) {
      if (each.starts_with(name))
        refuse_input("{} cannot have --{}: {}", who, name, refused.advice);
    }
  }
}

// Such as "-vJname". True if the next word may be the last letter's value.
bool check_short_flags(std::string_view who, std::string_view word) {
  for (size_t at = 1; at < word.size(); ++at) {
    for (const RefusedFlags& refused : refused_srun_flags) {
      if (refused.letters.find(word[at]) != std::string_view::npos)
        refuse_input("{} cannot have -{}: {}", who, word[at], refused.advice);
    }
    if (srun_letters_alone.find(word[at]) == std::string_view::npos) return at + 1 == word.size();
  }
  return false;
}

}  // namespace

void check_srun_arguments(std::string_view who, const std::vector<std::string>& arguments) {
  // Only srun knows which of its plug-ins' flags take a value.
  bool may_be_value = false;
  for (const std::string_view word : arguments) {
    const std::string_view flag = word.substr(0, word.find('='));
    if (flag.size() > 2 && flag.starts_with("--")) {
      if (word != "--mpi=none") check_long_flag(who, flag.substr(2));
      may_be_value = flag == word;
    } else if (word.size() > 1 && word[0] == '-' && word[1] != '-') {
      may_be_value = check_short_flags(who, word);
    } else if (may_be_value && word != ":" && word != "--") {
      may_be_value = false;
    } else {
      refuse_input("{} takes only srun's flags, not {}", who, quote(word));
    }
  }
}

std::optional<std::string> container_directory(const std::vector<std::string>& arguments) {
  const std::string flag = "--container-workdir";
  std::optional<std::string> directory;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].starts_with(flag + "=")) directory = arguments[i].substr(flag.size() + 1);
    if (arguments[i] == flag && i + 1 < arguments.size()) directory = arguments[i + 1];
  }
  return directory;
}

}  // namespace xrun
