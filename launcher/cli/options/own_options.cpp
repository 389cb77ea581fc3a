#include "launcher/cli/options/own_options.hpp"

#include <algorithm>
#include <cctype>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/net/interfaces.hpp"
#include "common/net/port_range.hpp"
#include "common/os/process.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/options/flag_names.hpp"
#include "launcher/cli/options/flag_values.hpp"
#include "launcher/plan/shown_ranks.hpp"
#include "scheduler_adapters/slurm/srun_arguments.hpp"

namespace xrun {
namespace {

PortRange parse_ports(std::string_view who, std::string_view text) {
  const std::optional<PortRange> ports = parse_port_range(text);
  if (!ports) refuse_input("{} takes ports such as 20000-20100, not {}", who, quote(text));
  return *ports;
}

// "USR1@2m". As for sbatch's --signal, the signal may be a number, and the time may be left out.
void set_checkpoint_signal(std::string_view who, std::string_view text, Options& options) {
  constexpr int signals[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGALRM, SIGXCPU};
  const size_t at = text.find('@');
  const std::string name = to_lower(trim(text.substr(0, at)));
  const int* signal = std::ranges::find_if(signals, [&](int each) {
    const std::string full = to_lower(signal_name(each));
    return name == full || "sig" + name == full || name == std::to_string(each);
  });
  if (signal == std::end(signals)) {
    refuse_input(
        "{} takes USR1, USR2, TERM, INT, HUP, QUIT, ALRM or XCPU and a time, as in USR1@2m, not {}",
        who, quote(text));
  }
  const auto lead = at == text.npos ? 1min : parse_duration(trim(text.substr(at + 1)));
  if (lead.value_or(0s) == 0s)
    refuse_input("{} takes a time above 0 after the @, as in USR1@2m, not {}", who, quote(text));
  options.checkpoint_signal = *signal;
  options.checkpoint_lead = *lead;
}

std::string parse_module(std::string_view who, std::string_view text) {
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) || c == '_' || c > 127; };
  for (const std::string_view part : split(text, '.')) {
    if (part.empty() || !std::ranges::all_of(part, is_in_name))
      refuse_input("{} takes Python modules as `import` names them, not {}", who, quote(text));
  }
  return std::string(text);
}

class OptionTable {
 public:
  explicit OptionTable(Choices& choices) {
    rows.reserve(64);
    add_placement(choices.options);
    add_environment(choices.options);
    add_network(choices.options);
    add_deadlines(choices.options);
    add_time_limit(choices.options);
    add_information(choices);
  }

  std::vector<OwnOption> rows;

 private:
  using Text = std::string_view;
  using Value = const std::string&;
  // GCC 12 crashes on `using enum` here.
  static constexpr Defaults none = Defaults::none;
  static constexpr Defaults any = Defaults::any;
  static constexpr Defaults outermost = Defaults::outermost;

  void add_placement(Options& o);
  void add_environment(Options& o);
  void add_network(Options& o);
  void add_deadlines(Options& o);
  void add_time_limit(Options& o);
  void add_information(Choices& c);

  // `set` is called for each use, in order, so the last one wins unless it collects them.
  OwnOption& value(Text names, Text label, Text text, Defaults defaults,
                   decltype(OwnOption::set) set) {
    return rows.emplace_back(
        OwnOption{names, label, text, defaults, std::move(set), nullptr, nullptr, section_});
  }

  void flag(Text names, bool& target, Text text, Defaults defaults = none) {
    OwnOption& row = value(names, "", text, defaults, [&target](Text, Value) { target = true; });
    row.show = [&target] { return target ? "true" : "false"; };
    row.clear = [&target] { target = false; };
  }

  void path(Text name, Text label, std::optional<std::string>& target, Text text,
            Defaults defaults = none) {
    OwnOption& row =
        value(name, label, text, defaults, [&target](Text, Value given) { target = given; });
    row.show = [&target] { return target.value_or(""); };
    row.clear = [&target] { target.reset(); };
  }

  void words(Text name, Text label, std::vector<std::string>& target, Text text, Defaults defaults,
             decltype(OwnOption::set) set) {
    OwnOption& row = value(name, label, text, defaults, std::move(set));
    row.show = [&target] { return join(target, " "); };
    row.clear = [&target] { target.clear(); };
  }

  template <typename Target>
  void count(Text names, Text label, Target& target, int least, int most, Text text,
             Defaults defaults = none) {
    OwnOption& row = value(names, label, text, defaults, [=, &target](Text who, Value given) {
      target = parse_count(who, given, least, most);
    });
    if constexpr (std::is_same_v<Target, int>) {
      row.show = [=, &target] { return target < least ? "" : std::to_string(target); };
    }
  }

  // The label has the values in the order of the enumeration.
  template <typename Enum>
  void choice(Text name, Text label, Enum& target, Text text) {
    OwnOption& row = value(name, label, text, any, [label, &target](Text who, Value given) {
      const std::vector<Text> names = split(label, '|');
      const auto found = std::ranges::find(names, given);
      if (found == names.end()) {
        refuse_input("{} takes one of {}, not {}", who, join({names.begin(), names.end()}, ", "),
                     quote(given));
      }
      target = static_cast<Enum>(found - names.begin());
    });
    row.show = [label, &target] {
      return std::string(split(label, '|').at(static_cast<size_t>(target)));
    };
  }

  void duration(Text name, Duration& target, Text text, bool* is_chosen = nullptr) {
    OwnOption& row = value(name, "TIME", text, any, [&target, is_chosen](Text who, Value given) {
      const std::optional<Duration> parsed = parse_duration(given);
      if (!parsed) refuse_input("{} takes a time such as 90, 5m or 1h, not {}", who, quote(given));
      target = *parsed;
      if (is_chosen != nullptr) *is_chosen = true;
    });
    row.show = [&target] { return target == 0s ? "0" : format_duration(target); };
  }

  Text section_;
};

void OptionTable::add_placement(Options& o) {
  section_ = "Ranks and hosts";
  value("-np -n", "N", "ranks (every slot, or 1 with no hosts)", none, [&o](Text who, Value given) {
    o.programs.back().ranks = parse_count(who, given, 1, max_ranks);
  });
  value(
      "-H --host", "LIST", "hosts and slots, such as a:4,b[1-3]:2", none,
      [&o](Text, Value given) { o.host_list = o.host_list ? *o.host_list + "," + given : given; });
  path("--hostfile", "FILE", o.hostfile, "lines such as 'a slots=4' or 'a:4'", outermost);
  count("-N", "K", o.placement.per_node, 1, max_ranks, "ranks per node");
  choice("--map-by", "slot|node", o.placement.map_by, "fill hosts in order, or go round them");
  count("--universe-size", "N", o.universe_size, 1, max_ranks,
        "MPI's limit, counting spawned ranks (the slots)");
  flag("--oversubscribe", o.placement.oversubscribe, "allow more ranks than slots", any);

  section_ = "GPUs and CPUs";
  choice("--gpu-bind", "shared|isolate|none", o.gpu_binding,
         "a rank sees its node's GPUs, or only its own");
  count("--gpus-per-rank", "K", o.gpus_per_rank, 1, 1024, "GPUs for each rank (1)");
  flag("--use-all-gpus", o.use_all_gpus, "take the GPUs of a node that shows no grant", any);
  choice("--bind-to", "none|core|socket|numa|auto|hwthread|l1cache|l2cache|l3cache", o.cpus.binding,
         "CPU binding; auto is near the GPU");
}

void OptionTable::add_environment(Options& o) {
  section_ = "Environment and output";
  value("-x", "NAME[=VALUE]", "force a variable through to every rank", none,
        [&o](Text, Value given) {
          (o.programs.size() > 1 ? o.programs.back().exports : o.exports).push_back(given);
        });
  OwnOption& preload =
      value("--preload", "MODULE,...", "import once on each node, and fork Python ranks from there",
            outermost, [&o](Text who, Value given) {
              for (const Text name : split(given, ','))
                o.preload.push_back(parse_module(who, trim(name)));
            });
  preload.show = [&o] { return join(o.preload, ","); };
  preload.clear = [&o] { o.preload.clear(); };
  flag("--tf-config", o.tf_config, "set TF_CONFIG, for TensorFlow", outermost);
  value("--wdir", "DIR", "the ranks' working directory", none, [&o](Text, Value given) {
    (o.programs.size() > 1 ? o.programs.back().directory : o.directory) = given;
  });
  value("--stdin", "RANK", "who reads stdin, or none (0)", none, [&o](Text who, Value given) {
    o.input_rank = parse_int(given, 0, max_ranks);
    if (!o.input_rank && given != "none") {
      refuse_input("{} takes a rank or 'none', not {}", who, quote(given));
    }
  });
  OwnOption& shown = value(
      "--show-ranks", "RANK,...", "print only these ranks' output: 0,4-7, none or all", outermost,
      [&o](Text who, Value given) { o.shown_ranks = parse_shown_ranks(who, given); });
  shown.show = [&o] { return describe_shown_ranks(o.shown_ranks); };
  shown.clear = [&o] { o.shown_ranks.reset(); };
  flag("--fold-output", o.fold_output, "print a line that many ranks wrote only once", outermost);
  flag("--tag-output", o.tag_output, "begin each line with its rank", outermost);
  flag("--timestamp-output", o.timestamp_output, "begin each line with the time", outermost);
  path("--output-dir", "DIR", o.output_directory, "also write DIR/rank.N/stdout and stderr",
       outermost);
}

void OptionTable::add_network(Options& o) {
  section_ = "Agents and network";
  choice("--launcher", start_method_names(), o.start_method, "how agents start");
  path("--agent-path", "FILE", o.agent_path, "xrun-agent on the hosts (beside xrun)", any);
  words("--remote-shell", "COMMAND", o.ssh.remote_shell, "run COMMAND HOST ... in place of ssh",
        any, [&o](Text who, Value given) {
          o.ssh.remote_shell = split_quoted(who, given);
          if (o.ssh.shell_name().empty())
            refuse_input("{} names no program: {}", who, quote(given));
        });
  words("--srun-args", "ARGS", o.srun_arguments, "more flags for the srun that starts agents",
        outermost, [&o](Text who, Value given) {
          const std::vector<std::string> more = split_quoted(who, given);
          o.srun_arguments.insert(o.srun_arguments.end(), more.begin(), more.end());
          check_srun_arguments(who, o.srun_arguments);
        });

  words("--ssh-option", "KEY=VALUE", o.ssh.options, "as ssh's -o; may be repeated", any,
        [&o](Text who, Value given) {
          ssh::check_option(who, given);
          o.ssh.options.push_back(given);
        });

  OwnOption& nics = value("--nic", "NIC,...", "use only these interfaces or networks (CIDR)", any,
                          [&o](Text who, Value given) {
                            for (const Text nic : split(given, ',')) o.nics.emplace_back(trim(nic));
                            check_nic_filter(o.nics, who);
                          });
  nics.show = [&o] { return join(o.nics, ","); };
  nics.clear = [&o] { o.nics.clear(); };

  OwnOption& ports = value("--port-range", "FIRST-LAST", "listen only on these ports", any,
                           [&o](Text who, Value given) { o.ports = parse_ports(who, given); });
  ports.show = [&o] {
    return o.ports.first == 0 ? "" : fmt::format("{}-{}", o.ports.first, o.ports.last);
  };
  ports.clear = [&o] { o.ports = {}; };

  path("--key-file", "FILE", o.key_file, "the key of xruns that meet at an endpoint (~/.xrun/key)",
       any);
  count("--fanout", "K", o.fanout, 1, 1024, "children of each agent in the tree", any);
}

void OptionTable::add_deadlines(Options& o) {
  section_ = "Deadlines";
  duration("--start-timeout", o.start_timeout, "for agents to come up", &o.start_timeout_is_chosen);
  duration("--init-timeout", o.init_timeout, "for all ranks to reach init",
           &o.init_timeout_is_chosen);
  duration("--stall-timeout", o.stall_timeout, "for a wait inside a collective",
           &o.stall_timeout_is_chosen);
  duration("--heartbeat-timeout", o.heartbeat_timeout, "for a silent host");
  duration("--grace", o.grace, "between SIGTERM and SIGKILL");
  duration("--timeout", o.timeout, "a limit for the whole job");
  flag("--watch", o.watch,
       "load hooks into ranks, to name hangs in PyTorch and MPI (on); there, --init-timeout and "
       "--stall-timeout hold only if you set them",
       any);

  section_ = "Restarts";
  count("--max-restarts", "K", o.max_restarts, 0, most_restarts,
        "restart all ranks after up to K failures", outermost);
  count("--min-np --min-num-proc", "N", o.min_ranks, 1, max_ranks,
        "go on without a lost host while N ranks remain");
  MembershipOptions& hosts = o.membership;
  count("--spare-nodes", "K", hosts.spare_nodes, 0, max_hosts,
        "the last K hosts stand by, to take over from one that fails");
  count("--max-np --max-num-proc", "N", hosts.largest_size, 1, max_ranks,
        "restart to take in new and returning hosts, up to N ranks");
  path("--host-discovery-script", "FILE", hosts.discovery_script,
       "run this every second, and use the hosts that it prints");
  path("--health-check", "COMMAND", hosts.health_check,
       "run this on each host before each attempt; a host where it fails is not used", outermost);
}

void OptionTable::add_time_limit(Options& o) {
  section_ = "The time limit";
  OwnOption& warning =
      value("--checkpoint-signal", "SIGNAL@TIME", "signal the ranks that long before the limit",
            outermost, [&o](Text who, Value given) { set_checkpoint_signal(who, given, o); });
  warning.show = [&o] {
    if (o.checkpoint_signal == 0) return std::string();
    return signal_name(o.checkpoint_signal) + "@" + format_duration(o.checkpoint_lead);
  };
  warning.clear = [&o] { o.checkpoint_signal = 0; };
  flag("--requeue", o.requeue, "run the job again after its limit or preemption", outermost);
  count("--max-requeues", "K", o.max_requeues, 0, most_restarts, "requeue up to K times", any);
}

void OptionTable::add_information(Choices& c) {
  Options& o = c.options;
  section_ = "Settings";
  path("--config", "FILE", c.config_file, "read defaults from this file and no other");
  flag("--show-config", c.show_config, "print each setting, and where it came from");

  section_ = "Information";
  flag("--dry-run", o.dry_run, "print the plan and contact nobody");
  flag("--doctor", o.doctor, "check the hosts, and what the program links there");
  flag("--status", o.status,
       "list your jobs here; with a Slurm or SGE id or a pid, show the ranks");
  flag("--stacks", o.stacks, "with --status: add the ranks' stacks");
  flag("--follow", o.follow, "with --status: a live view, with the odd ranks first");
  flag("--json", o.json, "as JSON, for --dry-run, --doctor, --status and --show-config");
  path("--report", "FILE", o.report, "write the outcome and each rank's times as JSON");
  path("--report-html", "FILE", o.html_report, "write a page with the outcome and a timeline");
  flag("-v --verbose", o.verbose, "say how agents started and what they found", outermost);
  flag("-V --version", c.version, "print the version");
  flag("-h --help", c.help, "print examples and the main options");
  flag("--help-all", c.help_all, "list all options");
  flag("--help-migrating", c.help_migrating, "list the flags taken from other launchers");
}

}  // namespace

std::string_view OwnOption::key() const {
  const std::string_view rest = names.substr(std::min(names.find("--"), names.size()));
  const std::string_view name = rest.empty() ? names : rest;
  return without_dashes(name.substr(0, name.find(' ')));
}

std::string OwnOption::variable() const { return "XRUN_OPT_" + as_variable_name(key()); }

std::string OwnOption::negation() const { return fmt::format("--no-{}", key()); }

std::vector<OwnOption> own_options(Choices& choices) { return OptionTable(choices).rows; }

const OwnOption* find_option(const std::vector<OwnOption>& options, std::string_view name) {
  const auto found = std::ranges::find_if(
      options, [&](const OwnOption& option) { return is_among_flags(name, option.names); });
  return found == options.end() ? nullptr : &*found;
}

}  // namespace xrun
