#include "common/containers/runtime_flags.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <vector>

#include "common/os/fd.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

using Words = std::span<const std::string>;

// Those of `apptainer exec --help` in version 1.4, and --pwd.
constexpr std::string_view apptainer_flags_with_values[] = {
    "add-caps",   "app",        "apply-cgroups", "authfile",  "bind",     "blkio-weight*",
    "cpu-shares", "cpus",       "cpuset-*",      "cwd",       "dns",      "docker-host",
    "drop-caps",  "env",        "env-file",      "fusemount", "home",     "hostname",
    "memory*",    "mount",      "netns-path",    "network*",  "no-mount", "overlay",
    "pem-path",   "pids-limit", "pwd",           "scratch",   "security", "workdir"};

// Those of bubblewrap 0.8 and util-linux 2.38, as far as a command may begin with them.
constexpr std::string_view bubblewrap_flags[] = {
    "--args",           "--as-pid-1",  "--bind*",     "--cap-*",           "--chdir",
    "--clearenv",       "--dev",       "--dev-bind*", "--die-with-parent", "--dir",
    "--disable-userns", "--gid",       "--hostname",  "--mqueue",          "--new-session",
    "--perms",          "--pidns",     "--proc",      "--ro-bind*",        "--seccomp",
    "--setenv",         "--share-net", "--symlink",   "--tmpfs",           "--uid",
    "--unsetenv",       "--unshare-*", "--userns*"};
constexpr std::string_view unshare_flags[] = {
    "--cgroup",      "--fork",      "--ipc",        "--keep-caps", "--kill-child",
    "--map-*",       "--mount",     "--mount-proc", "--net",       "--pid",
    "--propagation", "--setgroups", "--time",       "--user",      "--uts"};
constexpr std::string_view unshare_letters = "CTUcfimnpru";

// From any of these a program can learn its rank in the job.
constexpr std::string_view rank_variables[] = {
    "HOROVOD_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_ID", "PMI_RANK",
    "RANK",         "SLURM_PROCID",         "XRUN_RANK"};

struct ApptainerSwitch {
  std::string_view name;
  char letter;
  std::vector<std::string_view> variables;  // after APPTAINER_ or SINGULARITY_
  Isolation isolation;
  std::string_view stand_in;  // what does the same without cleaning, if it cleans
};

const std::vector<ApptainerSwitch>& apptainer_switches() {
  static const std::vector<ApptainerSwitch> switches{
      {"compat",
       '\0',
       {"COMPAT"},
       Isolation::pid,
       "--contain --writable-tmpfs --no-umask --no-eval"},
      {"containall", 'C', {"CONTAINALL"}, Isolation::pid, "--contain"},
      {"cleanenv", 'e', {"CLEANENV"}, Isolation::none, ""},
      {"fakeroot", 'f', {"FAKEROOT"}, Isolation::user, ""},
      {"pid", 'p', {"PID", "UNSHARE_PID"}, Isolation::pid, ""},
      {"userns", 'u', {"USERNS", "UNSHARE_USERNS"}, Isolation::user, ""},
      {"sharens", '\0', {"SHARENS"}, Isolation::none, ""}};
  return switches;
}

bool means_yes(std::string_view value) {
  const std::string lower = to_lower(value);
  return !lower.empty() && lower != "0" && lower != "f" && lower != "false";
}

bool is_setuid(const std::filesystem::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 && (status.st_mode & S_ISUID) != 0;
}

std::filesystem::path locate(const std::string& program, const Environment& environment) {
  std::error_code absent;
  const std::string path =
      program.starts_with('/') ? program : find_in_path(program, environment).value_or("");
  return std::filesystem::canonical(path, absent);
}

// Only then does an ordinary user's container need no user namespace.
bool has_setuid_starter(const std::filesystem::path& program) {
  const std::filesystem::path prefix = program.parent_path().parent_path();
  const std::string name = program.filename();
  const std::filesystem::path starter = name + "/bin/starter-suid";
  const auto holds_it = [&](const char* folder) { return is_setuid(prefix / folder / starter); };
  if (program.empty() || !(holds_it("libexec") || holds_it("lib"))) return false;
  const std::filesystem::path etc = prefix == "/usr" ? "/etc" : prefix / "etc";
  const std::string settings = read_file(etc / name / (name + ".conf"), 1 << 20).value_or("");
  return settings.find("\nallow setuid = no") == std::string::npos;
}

// As in `--env A=1,RANK=$RANK`.
bool passes_a_rank(std::string_view assignments) {
  return std::ranges::any_of(split(assignments, ','), [](std::string_view assignment) {
    return is_among(assignment.substr(0, assignment.find('=')), rank_variables);
  });
}

// As in APPTAINERENV_RANK, or APPTAINERENV_$name in a loop.
bool passes_a_rank(const Environment& environment) {
  return std::ranges::any_of(environment, [](const auto& variable) {
    const std::string_view name = variable.first;
    return (name.starts_with("APPTAINERENV_") || name.starts_with("SINGULARITYENV_")) &&
           (name.find('$') != std::string::npos ||
            is_among(name.substr(name.find('_') + 1), rank_variables));
  });
}

// The flags of `apptainer exec` and its like, which end at the image.
struct ApptainerFlags {
  ApptainerFlags(Words words, const Environment& environment)
      : passes_rank(passes_a_rank(environment)) {
    take_variables(environment);
    bool may_be_past_image = false;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      const std::string_view next = i + 1 < words.size() ? words[i + 1] : std::string_view();
      if (word.starts_with("--")) {
        i += take_long(word, next) ? 1 : 0;
      } else if (word.starts_with('-') && !may_be_past_image) {
        i += take_letters(word) ? 1 : 0;
      } else if (word.starts_with('$')) {
        may_be_past_image = true;  // or it holds more flags
      } else {
        joins_instance = word.starts_with("instance://");
        break;
      }
    }
  }

  void take_variables(const Environment& environment) {
    for (const ApptainerSwitch& each : apptainer_switches()) {
      for (const std::string_view variable : each.variables) {
        for (const char* prefix : {"SINGULARITY_", "APPTAINER_"}) {
          const std::string name = prefix + std::string(variable);
          if (const auto value = lookup(environment, name)) set(each.name, name, means_yes(*value));
        }
      }
    }
  }

  // These two return whether the next word is the flag's value.
  bool take_long(std::string_view word, std::string_view next) {
    const size_t equals = word.find('=');
    const bool has_value = equals != std::string_view::npos;
    const std::string_view name = word.substr(0, equals).substr(2);
    const std::string_view value = has_value ? word.substr(equals + 1) : next;
    if (name == "env" && passes_a_rank(value)) passes_rank = true;
    if (name == "env-file" && value.starts_with("<(")) passes_rank = true;
    if (is_among(name, apptainer_flags_with_values)) return !has_value;
    set(name, "--" + std::string(name), !has_value || means_yes(value));
    return false;
  }

  bool take_letters(std::string_view word) {
    const size_t with_value = word.find_first_of("BHoSW");
    for (const char letter : word.substr(0, with_value)) {
      for (const ApptainerSwitch& each : apptainer_switches()) {
        if (each.letter == letter) set(each.name, {'-', letter}, true);
      }
    }
    return with_value == word.size() - 1;
  }

  void set(std::string_view name, std::string spelling, bool is_on) {
    if (is_on) {
      spellings[std::string(name)] = std::move(spelling);
    } else {
      spellings.erase(std::string(name));
    }
  }

  std::map<std::string, std::string, std::less<>> spellings;  // of the switches that are on
  bool passes_rank;
  bool joins_instance = false;
};

ContainerCommand::Cleaning describe_cleaning(const std::string& cause, std::string_view stand_in) {
  std::string remedy = cause.starts_with('-') ? "leave it out" : "unset it";
  if (!stand_in.empty()) remedy += " and give " + std::string(stand_in);
  return {cause, remedy};
}

std::optional<ContainerCommand> read_apptainer(const std::string& program, Words words,
                                               const Environment& environment) {
  while (!words.empty() && words[0].starts_with('-')) {
    const bool has_value = words[0] == "-c" || words[0] == "--config";
    words = words.subspan(std::min<size_t>(has_value ? 2 : 1, words.size()));
  }
  if (words.empty() || (words[0] != "exec" && words[0] != "run")) return std::nullopt;
  const ApptainerFlags flags(words.subspan(1), environment);
  ContainerCommand command;
  for (const ApptainerSwitch& each : apptainer_switches()) {
    const auto given = flags.spellings.find(each.name);
    if (given == flags.spellings.end()) continue;
    command.isolation = std::max(command.isolation, each.isolation);
    const bool cleans = each.name == "cleanenv" || !each.stand_in.empty();
    if (cleans && !flags.passes_rank && !command.cleaning) {
      command.cleaning = describe_cleaning(given->second, each.stand_in);
    }
  }
  if (flags.joins_instance || flags.spellings.contains("sharens")) {
    command.isolation = Isolation::none;
  } else if (geteuid() != 0 && !has_setuid_starter(locate(program, environment))) {
    command.isolation = std::max(command.isolation, Isolation::user);
  }
  return command;
}

ContainerCommand read_bubblewrap(Words words, const Environment& environment) {
  const auto has = [words](const char* word) { return std::ranges::count(words, word) > 0; };
  ContainerCommand command;
  if (has("--unshare-all") || has("--unshare-pid")) {
    command.isolation = Isolation::pid;
  } else if (has("--unshare-user") || has("--unshare-user-try") ||
             (geteuid() != 0 && !has("--userns") && !is_setuid(locate(words[0], environment)))) {
    command.isolation = Isolation::user;
  }
  const auto sets_rank = [](const std::string& flag, const std::string& name) {
    return flag == "--setenv" && is_among(name, rank_variables);
  };
  const bool passes_rank = std::ranges::adjacent_find(words, sets_rank) != words.end();
  if (has("--clearenv") && !passes_rank) command.cleaning = describe_cleaning("--clearenv", "");
  return command;
}

bool is_unshare_flag(std::string_view word) {
  if (word.starts_with("--")) return is_among(word.substr(0, word.find('=')), unshare_flags);
  return word.starts_with('-') && word.find_first_not_of(unshare_letters, 1) == std::string::npos;
}

ContainerCommand read_unshare(Words words) {
  ContainerCommand command;
  for (const std::string& word : words.subspan(1)) {
    if (!word.starts_with('-')) break;
    const std::string letters = word.starts_with("--") ? "" : word;
    if (word == "--pid" || letters.find('p') != std::string::npos) return {Isolation::pid};
    if (word == "--user" || word.starts_with("--map-") ||
        letters.find_first_of("Urc") != std::string::npos) {
      command.isolation = Isolation::user;
    }
  }
  return command;
}

}  // namespace

std::optional<ContainerCommand> read_container_command(Words words, bool is_program,
                                                       const Environment& environment) {
  const std::string& program = words[0];
  const std::string_view name = std::string_view(program).substr(program.rfind('/') + 1);
  // These two have no subcommand, so only a flag tells them from a program's argument.
  const std::string_view next = words.size() > 1 ? words[1] : std::string_view();
  if (name == "bwrap" && (is_program || is_among(next, bubblewrap_flags)))
    return read_bubblewrap(words, environment);
  if (name == "unshare" && (is_program || is_unshare_flag(next))) return read_unshare(words);
  for (const char* runtime : {"apptainer", "singularity"}) {
    if (name == runtime) return read_apptainer(program, words.subspan(1), environment);
    // A script's $APPTAINER.
    if (name.starts_with('$') && to_lower(name).find(runtime) != std::string::npos) {
      return read_apptainer(runtime, words.subspan(1), environment);
    }
  }
  return std::nullopt;
}

}  // namespace xrun
