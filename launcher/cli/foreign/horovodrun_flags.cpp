#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "common/error.hpp"
#include "common/text/plain_text.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"
#include "launcher/cli/foreign/yaml_settings.hpp"

namespace xrun {
namespace {

// With `opposite`, the variable is 1 when the setting is off.
enum class ValueKind { on_off, opposite, whole, decimal, fraction, megabytes, file, log_level };

struct Tunable {
  std::string_view flag;
  std::string_view config_key;
  std::string_view variable;  // after HOROVOD_
  ValueKind kind;
  std::string_view off_flag;
};

constexpr Tunable tunables[] = {
    {"--fusion-threshold-mb", "params.fusion_threshold_mb", "FUSION_THRESHOLD",
     ValueKind::megabytes},
    {"--cycle-time-ms", "params.cycle_time_ms", "CYCLE_TIME", ValueKind::decimal},
    {"--cache-capacity", "params.cache_capacity", "CACHE_CAPACITY", ValueKind::whole},
    {"--hierarchical-allreduce", "params.hierarchical_allreduce", "HIERARCHICAL_ALLREDUCE",
     ValueKind::on_off, "--no-hierarchical-allreduce"},
    {"--hierarchical-allgather", "params.hierarchical_allgather", "HIERARCHICAL_ALLGATHER",
     ValueKind::on_off, "--no-hierarchical-allgather"},
    {"--torus-allreduce", "params.torus_allreduce", "TORUS_ALLREDUCE", ValueKind::on_off,
     "--no-torus-allreduce"},
    {"--autotune", "autotune.enabled", "AUTOTUNE", ValueKind::on_off, "--no-autotune"},
    {"--autotune-log-file", "autotune.log_file", "AUTOTUNE_LOG", ValueKind::file},
    {"--autotune-warmup-samples", "autotune.warmup_samples", "AUTOTUNE_WARMUP_SAMPLES",
     ValueKind::whole},
    {"--autotune-steps-per-sample", "autotune.steps_per_sample", "AUTOTUNE_STEPS_PER_SAMPLE",
     ValueKind::whole},
    {"--autotune-bayes-opt-max-samples", "autotune.bayes_opt_max_samples",
     "AUTOTUNE_BAYES_OPT_MAX_SAMPLES", ValueKind::whole},
    {"--autotune-gaussian-process-noise", "autotune.gaussian_process_noise",
     "AUTOTUNE_GAUSSIAN_PROCESS_NOISE", ValueKind::fraction},
    {"--timeline-filename", "timeline.filename", "TIMELINE", ValueKind::file},
    {"--timeline-mark-cycles", "timeline.mark_cycles", "TIMELINE_MARK_CYCLES", ValueKind::on_off,
     "--no-timeline-mark-cycles"},
    {"--stall-check", "stall_check.enabled", "STALL_CHECK_DISABLE", ValueKind::opposite,
     "--no-stall-check"},
    {"--stall-check-warning-time-seconds", "stall_check.warning_time_seconds",
     "STALL_CHECK_TIME_SECONDS", ValueKind::whole},
    {"--stall-check-shutdown-time-seconds", "stall_check.shutdown_time_seconds",
     "STALL_SHUTDOWN_TIME_SECONDS", ValueKind::whole},
    {"--mpi-threads-disable", "library_options.mpi_threads_disable", "MPI_THREADS_DISABLE",
     ValueKind::on_off, "--no-mpi-threads-disable"},
    {"--num-nccl-streams", "library_options.num_nccl_streams", "NUM_NCCL_STREAMS",
     ValueKind::whole},
    {"--thread-affinity", "library_options.thread_affinity", "THREAD_AFFINITY", ValueKind::whole},
    {"--gloo-timeout-seconds", "library_options.gloo_timeout_seconds", "GLOO_TIMEOUT_SECONDS",
     ValueKind::whole},
    {"--log-level", "logging.level", "LOG_LEVEL", ValueKind::log_level},
    {"--log-with-timestamp", "logging.with_timestamp", "LOG_HIDE_TIME", ValueKind::opposite,
     "--log-without-timestamp"},
    {"--log-hide-timestamp", "logging.hide_timestamp", "LOG_HIDE_TIME", ValueKind::on_off,
     "--no-log-hide-timestamp"}};

// The variable's value. `who` is the flag, or the place in the file.
std::string convert(ValueKind kind, const std::string& written, const std::string& who) {
  std::string text(kind == ValueKind::file ? written : trim(without_lookalikes(written)));
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) refuse_input("{} takes {}, not {}", who, what, quote(text));
  };
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);  // from_chars would bring in libm
  const bool is_number = end == text.data() + text.size() &&
                         text.find_first_of("0123456789.") == 0 &&
                         text.find_first_of("xX") == std::string::npos && number <= INT32_MAX;
  switch (kind) {
    case ValueKind::on_off:
    case ValueKind::opposite: {
      const bool on = is_word_of("true yes on 1", text);
      require(on || is_word_of("false no off 0", text), "true or false");
      return on == (kind == ValueKind::on_off) ? "1" : "0";
    }
    case ValueKind::whole:
      require(is_number && number == static_cast<int>(number), "a whole number from 0 up");
      return std::to_string(static_cast<int>(number));
    case ValueKind::decimal: require(is_number, "a number from 0 up"); break;
    case ValueKind::fraction: require(is_number && number <= 1, "a number from 0 to 1"); break;
    case ValueKind::megabytes:
      require(is_number, "a number from 0 up");
      return std::to_string(static_cast<int64_t>(number * (1 << 20)));
    case ValueKind::file:
      require(!text.empty() && text.find('\0') == std::string::npos, "a file name");
      break;
    case ValueKind::log_level:
      require(is_word_of("trace debug info warning error fatal", text),
              "TRACE, DEBUG, INFO, WARNING, ERROR or FATAL");
      break;
  }
  return text;
}

std::string variable_of(const Tunable& tunable) {
  return fmt::format("HOROVOD_{}", tunable.variable);
}

ForeignFlag flag_for(const Tunable& tunable) {
  const bool is_switch = !tunable.off_flag.empty();
  const char* label = tunable.kind == ValueKind::file        ? "FILE"
                      : tunable.kind == ValueKind::log_level ? "LEVEL"
                                                             : "N";
  return {fmt::format("{}{}{}", tunable.flag, is_switch ? " " : "", tunable.off_flag),
          is_switch ? "" : label, variable_of(tunable), [&tunable, is_switch](Translation& t) {
            const char* state = is_among_flags(t.flag(), tunable.off_flag) ? "off" : "on";
            t.set_variable(variable_of(tunable),
                           convert(tunable.kind, is_switch ? state : t.value(), t.flag()));
          }};
}

// As NAME=VALUE. Keys are refused rather than skipped, since a misspelt one would tune nothing.
std::vector<std::string> read_config_file(Translation& t) {
  std::vector<std::string> variables;
  for (const YamlSetting& setting : read_yaml_settings(t.horovod_config_file.value_or(""))) {
    if (!setting.value) continue;
    const std::string who = setting.origin + ": " + setting.key;
    if (setting.key == "controller") {
      const std::string name = to_lower(trim(without_lookalikes(*setting.value)));
      if (!is_word_of("gloo mpi", name)) {
        refuse_input("{} takes gloo or mpi, not {}", who, quote(*setting.value));
      }
      if (!t.horovod_controller) t.horovod_controller = name;
      continue;
    }
    const auto* tunable = std::ranges::find(tunables, setting.key, &Tunable::config_key);
    if (tunable == std::end(tunables)) {
      for (const Tunable& inside : tunables) {
        if (!inside.config_key.starts_with(setting.key + ".")) continue;
        refuse_input("{}: {} is a section, which holds keys such as {}", setting.origin,
                     quote(setting.key), inside.config_key.substr(setting.key.size() + 1));
      }
      refuse_input("{}: Horovod has no setting {}", setting.origin, quote(setting.key));
    }
    variables.push_back(variable_of(*tunable) + "=" + convert(tunable->kind, *setting.value, who));
  }
  return variables;
}

void choose_controller(Translation& t) {
  const std::string_view name = without_dashes(t.flag());
  if (t.horovod_controller && t.horovod_controller != name) {
    refuse_input("give --gloo or --mpi, not both");
  }
  t.horovod_controller = name;
}

void take_ssh_port(Translation& t) {
  const std::string text = t.value();
  t.options.ssh.port = parse_int(text, 1, 65535);
  if (!t.options.ssh.port) refuse_input("{} takes ssh's port, not {}", t.flag(), quote(text));
}

// ssh would only warn, and then fail for a reason that hides this one.
void take_identity_file(Translation& t) {
  std::string path = t.value();
  if (path.starts_with("~/"))
    path.replace(0, 1, lookup(current_environment(), "HOME").value_or("~"));
  if (access(path.c_str(), R_OK) != 0) {
    const int code = errno;
    refuse_input("{}: cannot read the key {}: {}", t.flag(), quote(path), errno_text(code));
  }
  t.options.ssh.identity_file = path;
}

Duration take_seconds(Translation& t, int least) {
  return std::chrono::seconds(parse_count(t.flag(), t.value(), least, INT32_MAX));
}

void take_cooldown_range(Translation& t) {
  MembershipOptions& membership = t.options.membership;
  membership.first_cooldown = take_seconds(t, 1);
  membership.longest_cooldown = take_seconds(t, 1);
  if (membership.first_cooldown > membership.longest_cooldown)
    refuse_input("{} takes the shorter time first", t.flag());
}

}  // namespace

std::vector<ForeignFlag> horovodrun_flags() {
  std::vector<ForeignFlag> flags = {
      same_as("-np", "--num-proc", "N"),
      {"-p --ssh-port", "PORT", "ssh's port on all hosts", take_ssh_port},
      {"-i --ssh-identity-file", "FILE", "ssh's private key", take_identity_file},
      same_as("--nic", "--network-interface --network-interfaces", "NAME,..."),
      {"--gloo", "", "HOROVOD_CONTROLLER and HOROVOD_CPU_OPERATIONS", choose_controller},
      {"--mpi", "", "no HOROVOD_RANK or other variable of Gloo's", choose_controller},
      {"--mpi-args --binding-args", "'FLAGS'", "those flags, as if given here",
       [](Translation& t) { t.read_flags(split_quoted(t.flag(), t.value_or_empty())); }},
      {"--tcp", "", "-x NCCL_IB_DISABLE=1",
       [](Translation& t) { t.set_variable("NCCL_IB_DISABLE", "1"); }},
      same_as("--timestamp-output", "--prefix-output-with-timestamp -prefix-timestamp"),
      {"--slots-per-host", "N", "the slots of a discovered host that has no count",
       [](Translation& t) {
         t.options.placement.default_slots = parse_count(t.flag(), t.value(), 1, max_ranks);
       }},
      {"--elastic-timeout", "SECONDS", "how long a job with too few hosts waits for more",
       [](Translation& t) { t.options.membership.elastic_timeout = take_seconds(t, 0); }},
      {"--blacklist-cooldown-range", "MIN MAX", "the seconds for which a failed host is left out",
       take_cooldown_range},
      same_as("--max-restarts", "--reset-limit", "K"),
      always_so("--disable-cache", "nothing is cached"),
      {"--config-file", "FILE", "the settings below, as YAML; flags win",
       [](Translation& t) { t.horovod_config_file = t.value(); }}};
  std::ranges::transform(tunables, std::back_inserter(flags), flag_for);
  return flags;
}

void settle_horovod_flags(Translation& t) {
  std::vector<std::string>& exports = t.options.exports;
  if (t.horovod_config_file) {
    const std::vector<std::string> variables = read_config_file(t);
    exports.insert(exports.begin(), variables.begin(), variables.end());
  }
  // MPI is never forced: a build that lacks the named controller crashes.
  t.options.horovod_on_mpi = t.horovod_controller == "mpi";
  if (t.horovod_controller == "gloo") {
    exports.insert(exports.end(), {"HOROVOD_CONTROLLER=gloo", "HOROVOD_CPU_OPERATIONS=gloo"});
  }
}

}  // namespace xrun
