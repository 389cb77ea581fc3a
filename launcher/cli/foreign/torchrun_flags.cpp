#include "launcher/cli/foreign/torchrun_flags.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

struct TorchrunFlag {
  std::string_view names;  // the first gives the key
  std::string_view label;
  std::string_view meaning;
  Concern concern = Concern::other;

  std::string key() const { return std::string(without_dashes(names.substr(0, names.find(' ')))); }
};

constexpr Concern placement = Concern::placement;

constexpr TorchrunFlag torchrun_table[] = {
    {"--nproc-per-node --nproc", "K", "ranks on each node: a number, gpu, cpu or auto", placement},
    {"--nnodes --nnode", "N", "nodes, or MIN:MAX (1)", placement},
    {"--standalone", "", "run on this node alone", placement},
    {"--rdzv-endpoint", "HOST:PORT", "where the xruns meet, if each node runs one", placement},
    {"--master-addr", "HOST", "the same; also MASTER_ADDR", placement},
    {"--master-port", "PORT", "the same; also MASTER_PORT", placement},
    {"--node-rank", "R", "this node's place in the job; node 0 has the endpoint", placement},
    {"--rdzv-backend", "static|c10d", "c10d disregards --node-rank and --master-*", placement},
    {"--rdzv-id", "ID", "TORCHELASTIC_RUN_ID, equal on all nodes", placement},
    {"--rdzv-conf", "KEY=VALUE,...", "join_timeout, timeout, last_call_timeout, is_host",
     placement},
    {"--module -m", "", "the program is a Python module"},
    {"--no-python", "", "do not put Python in front of the program"},
    {"--run-path", "", "the program is a Python script"},
    {"--role", "NAME", "ROLE_NAME, also in the prefix of --tee"},
    {"--log-dir", "DIR", "where --redirects and --tee write"},
    {"--redirects -r", "STREAMS", "to files: 1 stdout, 2 stderr, 3 both, or LOCAL_RANK:N,..."},
    {"--tee -t", "STREAMS", "to files, and with a prefix to the console"},
    {"--local-ranks-filter", "R,...", "show only these local ranks on the console"},
    {"--log-line-prefix-template", "TEXT", "the prefix of --tee"},
    {"--duplicate-stdout-filters", "TEXT,...", "copy the lines of --tee that have one to a file"},
    {"--duplicate-stderr-filters", "TEXT,...", "the same, for stderr"},
    {"--logs-specs", "default", "no other is supported"},
    {"--shutdown-timeout", "SECONDS", "--grace, which torchrun's flags make 30 s"},
    {"--virtual-local-rank", "", "--gpu-bind isolate -x LOCAL_RANK=0"},
    {"--numa-binding", "MODE", "--bind-to auto"},
    {"--signals-to-handle", "NAME,...", "not needed: the usual six signals are passed on"},
    {"--event-log-handler", "null", "no other has an effect; see --report"},
    {"--monitor-interval", "SECONDS", "not needed: a rank's end is noticed at once"},
    {"--start-method", "METHOD", "not needed: each rank is a new process"},
    {"--exit-barrier-timeout", "SECONDS", "not needed: each xrun waits for the job's end"},
    {"--local-addr", "HOST", "not needed: addresses are proved; --nic limits them"},
    {"--use-env", "", "not needed: ranks get LOCAL_RANK"}};

void add_variables(TorchrunFlags& flags, Concern concern, const Environment& environment) {
  for (const TorchrunFlag& row : torchrun_table) {
    const std::string name = "PET_" + as_variable_name(row.key());
    const std::string text(trim(lookup(environment, name).value_or("")));
    if (row.concern != concern || text.empty()) continue;
    if (row.label.empty() && parse_count(name, text, 0, 1) == 0) continue;
    if (!flags.values.try_emplace(row.key(), TorchrunFlags::Value{name, text}).second) continue;
    if (concern == placement) flags.say_where_ranks_run = true;
  }
}

// Kubeflow sets them in every pod, also for a command that has always placed its ranks itself.
void read_variables(Translation& t, const Environment& environment) {
  const auto first = environment.lower_bound("PET_");
  if (first == environment.end() || !first->first.starts_with("PET_")) return;
  if (environment.contains("XRUN_RANK")) return;  // they were for the xrun that started this rank
  TorchrunFlags& flags = t.torchrun;
  TorchrunFlags unread;
  const bool is_placed = places_ranks_itself(t.options) && !flags.say_where_ranks_run;
  add_variables(is_placed ? unread : flags, placement, environment);
  add_variables(is_placed && flags.values.empty() ? unread : flags, Concern::other, environment);
  if (!unread.values.empty()) {
    std::vector<std::string> names;
    names.reserve(unread.values.size());
    for (const auto& [key, value] : unread.values) names.push_back(value.who);
    t.options.remarks.push_back(
        fmt::format("{} not read, since the command has -np, -N or a list of hosts",
                    list_some(names) + (names.size() == 1 ? " is" : " are")));
  }
  const std::string restarts = lookup(environment, "PET_MAX_RESTARTS").value_or("");
  if (restarts.empty() || (is_placed && flags.values.empty())) return;
  if (t.origins.try_emplace("max-restarts", "PET_MAX_RESTARTS").second) {
    t.options.max_restarts = parse_count("PET_MAX_RESTARTS", restarts, 0, most_restarts);
  }
}

void settle_grace(Translation& t, const Environment& environment) {
  constexpr std::string_view variable = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT";
  if (t.origins.contains("grace")) return;
  t.options.grace = 30s;  // with no origin, so that a default of the user's wins
  std::optional<TorchrunFlags::Value> given;
  if (const auto text = lookup(environment, variable)) given = {std::string(variable), *text};
  if (const auto* flag = t.torchrun.find("shutdown-timeout")) given = *flag;
  if (!given) return;
  t.options.grace = std::chrono::seconds(parse_count(given->who, given->text, 0, 31'536'000));
  t.origins["grace"] = given->who;
}

void settle_binding(Translation& t) {
  if (const auto* given = t.torchrun.find("virtual-local-rank")) {
    t.options.gpu_binding = GpuBinding::isolate;
    t.origins["gpu-bind"] = given->who;
    t.options.exports.emplace_back("LOCAL_RANK=0");
  }
  const auto* mode = t.torchrun.find("numa-binding");
  if (mode == nullptr) return;
  if (std::ranges::count(split_words("node socket exclusive core-complex"), mode->text) == 0) {
    refuse_input("{} takes node, socket, exclusive or core-complex, not {}", mode->who,
                 quote(mode->text));
  }
  t.options.cpus.binding = CpuBinding::near_gpu;
  t.origins["bind-to"] = mode->who;
  if (mode->text == "node") return;
  t.options.remarks.push_back(
      fmt::format("{} {} binds each rank to its GPU's whole NUMA node; see also --bind-to",
                  mode->who, mode->text));
}

void name_what_is_lacking(Translation& t) {
  const TorchrunFlags& flags = t.torchrun;
  if (const auto* specs = flags.find("logs-specs"); specs != nullptr && specs->text != "default") {
    refuse_input("{} {} is not supported; use --log-dir or --output-dir", specs->who,
                 quote(specs->text));
  }
  if (const auto* given = flags.find("event-log-handler");
      given != nullptr && given->text != "null") {
    t.options.remarks.push_back(given->who + " gets no events; --report writes the job's outcome");
  }
  const auto* signals = flags.find("signals-to-handle");
  if (signals == nullptr) return;
  const auto passed_on = split_words("SIGTERM SIGINT SIGHUP SIGQUIT SIGUSR1 SIGUSR2");
  for (const std::string_view name : split(signals->text, ',')) {
    if (std::ranges::count(passed_on, trim(name)) > 0) continue;
    t.options.remarks.push_back(
        fmt::format("{} names {}, which xrun does not pass on", signals->who, quote(trim(name))));
  }
}

}  // namespace

const TorchrunFlags::Value* TorchrunFlags::find(std::string_view key) const {
  const auto found = values.find(key);
  return found == values.end() || found->second.text.empty() ? nullptr : &found->second;
}

ForeignFlag torchrun_value(const std::string& key, Concern concern, std::string names,
                           std::string label, std::string meaning) {
  const bool is_switch = label.empty();
  // An unset shell variable must not make a job of another size.
  const bool may_be_empty = concern != placement || key.starts_with("rdzv-");
  return {
      std::move(names), std::move(label), std::move(meaning), [=](Translation& t) {
        const std::string text = is_switch ? "1" : may_be_empty ? t.value_or_empty() : t.value();
        t.torchrun.values[key] = {t.flag(), text};
        if (concern == placement) t.torchrun.say_where_ranks_run = true;
      }};
}

std::vector<ForeignFlag> torchrun_flags() {
  std::vector<ForeignFlag> flags;
  for (const TorchrunFlag& row : torchrun_table) {
    flags.push_back(torchrun_value(row.key(), row.concern, std::string(row.names),
                                   std::string(row.label), std::string(row.meaning)));
  }
  return flags;
}

bool places_ranks_itself(const Options& options) {
  return options.programs.front().ranks > 0 || options.placement.per_node || options.host_list ||
         options.hostfile;
}

void settle_torchrun_flags(Translation& t, const Environment& environment) {
  read_variables(t, environment);
  const TorchrunFlags& flags = t.torchrun;
  put_python_in_front(flags, t.options, environment);
  if (flags.values.empty()) return;

  t.options.torchrun.for_ranks.enabled = true;
  if (const auto* role = flags.find("role")) t.options.exports.push_back("ROLE_NAME=" + role->text);
  if (flags.say_where_ranks_run) settle_torchrun_layout(t, environment);
  settle_torchrun_logs(flags, t.options, environment);
  settle_grace(t, environment);
  settle_binding(t);
  name_what_is_lacking(t);
}

}  // namespace xrun
