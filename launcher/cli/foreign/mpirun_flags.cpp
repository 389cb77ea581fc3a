// Open MPI's mpirun, and MPICH's Hydra.
#include <algorithm>

#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

void allow_oversubscribing(Translation& t, bool allowed) {
  t.as_own(allowed ? "--oversubscribe" : "--no-oversubscribe", std::nullopt);
}

// Their hosts have a slot for each core, unless told otherwise, and ours have one.
void ranks_per_node(Translation& t, const std::string& count) {
  t.as_own("-N", count);
  allow_oversubscribing(t, true);
}

void cores_per_rank(Translation& t, std::string_view count) {
  const std::optional<int> cores = parse_int(count, 1, 4096);
  if (!cores) refuse_input("{} takes from 1 to 4096 cores, not {}", t.flag(), quote(count));
  t.options.cpus.cores_per_rank = *cores;
}

void map_by_unit(Translation& t, std::string_view unit) {
  CpuPlacement& cpus = t.options.cpus;
  cpus.round_sockets = unit == "socket" || unit == "package";
  if (unit != "slot" && unit != "node" && unit != "core" && !cpus.round_sockets) {
    refuse_input(
        "--map-by takes slot, node, core, socket or ppr:N:node, not {}; see also --bind-to",
        quote(unit));
  }
  t.as_own("--map-by", unit == "node" ? "node" : "slot");
  if (unit == "core" && !t.origins.contains("bind-to")) t.as_own("--bind-to", "core");
}

void map_by(Translation& t, const std::string& given) {
  std::string text = to_lower(given);
  std::ranges::replace(text, ',', ':');
  const std::vector<std::string_view> parts = split(text, ':');
  const bool per_resource = parts[0] == "ppr";
  if (per_resource && (parts.size() < 3 || parts[2] != "node")) {
    refuse_input(
        "--map-by {} is not supported; use ppr:N:node, or -N with the node's total and --map-by "
        "socket",
        quote(given));
  }
  if (per_resource) {
    ranks_per_node(t, std::string(parts[1]));
  } else if (!parts[0].empty()) {
    map_by_unit(t, parts[0]);
  }
  for (const std::string_view modifier : std::span(parts).subspan(per_resource ? 3 : 1)) {
    if (modifier.starts_with("pe=")) {
      cores_per_rank(t, modifier.substr(3));
    } else if (modifier == "oversubscribe" || modifier == "nooversubscribe") {
      allow_oversubscribing(t, modifier == "oversubscribe");
    } else {
      refuse_input("--map-by takes the modifiers PE=N and [NO]OVERSUBSCRIBE, not {}",
                   quote(modifier));
    }
  }
}

void bind_to(Translation& t, const std::string& given) {
  std::string unit = to_lower(given);
  // Ranks may always share a unit, and binding is always supported.
  std::ranges::replace(unit, ',', ':');
  while (unit.ends_with(":overload-allowed") || unit.ends_with(":if-supported"))
    unit.resize(unit.rfind(':'));
  if (unit.starts_with("core:")) {  // Hydra's
    cores_per_rank(t, unit.substr(5));
    unit = "core";
  }
  t.as_own("--bind-to", unit == "package" ? "socket" : unit);
}

// Hydra takes both NAME VALUE and NAME=VALUE.
std::pair<std::string, std::string> name_and_value(Translation& t) {
  const std::string first = t.value();
  const size_t equals = first.find('=');
  if (equals == std::string::npos) return {first, t.value_or_empty()};
  if (equals == 0) refuse_input("{} takes NAME VALUE, not {}", t.flag(), quote(first));
  return {first.substr(0, equals), first.substr(equals + 1)};
}

void pass_to_ssh(Translation& t, const std::string& key, const std::string& text) {
  const std::vector<std::string> words = split_quoted(key, text);
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string flag = words[i].substr(0, 2);
    const bool touching = words[i].size() > 2;
    if ((flag != "-p" && flag != "-i") || (!touching && i + 1 == words.size())) {
      refuse_input("--mca {} may hold only -p PORT and -i FILE; put {} in ~/.ssh/config", key,
                   quote(text));
    }
    t.read_flags({flag, touching ? words[i].substr(2) : words[++i]});
  }
}

// Some parameters are for mpirun itself, so that as variables they would do nothing.
void take_launcher_parameter(Translation& t, const std::string& key, const std::string& text) {
  const auto is_one_of = [&](std::string_view keys) {
    return std::ranges::count(split_words(keys), key) > 0;
  };
  if (is_one_of("plm_rsh_args plm_ssh_args")) return pass_to_ssh(t, key, text);
  if (is_one_of("rmaps_base_mapping_policy rmaps_default_mapping_policy")) return map_by(t, text);
  if (is_one_of("hwloc_base_binding_policy hwloc_default_binding_policy")) return bind_to(t, text);
  if (is_one_of("plm_rsh_agent plm_ssh_agent orte_rsh_agent") && text != "ssh") {
    refuse_input("--mca {} is not supported; use --launcher, or put that ssh first in PATH", key);
  }
  if (key == "orte_default_hostfile") return t.as_own("--hostfile", text);
  if (key == "mca_base_env_list") {
    for (const std::string_view entry : split(text, ';')) {
      if (!entry.empty()) t.as_own("-x", std::string(entry));
    }
  } else if (key == "rmaps_base_oversubscribe") {
    allow_oversubscribing(t, text != "0" && to_lower(text) != "false");
  } else {
    t.options.remarks.push_back(fmt::format(
        "{} {} is passed to the ranks, but does not change how xrun starts them", t.flag(), key));
  }
}

bool is_for_launcher(const std::string& key) {
  const std::string_view framework = std::string_view(key).substr(0, key.find('_'));
  return std::ranges::count(split_words("plm ras rmaps oob routed odls iof orte prte"), framework) >
             0 ||
         key.ends_with("_binding_policy") || key.starts_with("hwloc_base_cpu_") ||
         key == "mca_base_env_list";
}

std::function<void(Translation&)> mca_parameter(const std::string& prefix) {
  return [prefix](Translation& t) {
    const std::string key = t.value();
    const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    if (!std::ranges::all_of(key, is_plain)) {
      refuse_input("{} takes a parameter's name and then its value, not {}", t.flag(), quote(key));
    }
    const std::string text = t.value_or_empty();
    if (is_for_launcher(key) || prefix == "PRTE_MCA_") take_launcher_parameter(t, key, text);
    t.set_variable(prefix + key, text);
  };
}

ForeignFlag for_one_program(ForeignFlag flag) {
  flag.scope = ForeignFlag::Scope::program;
  return flag;
}

ForeignFlag short_for(std::string name, const std::string& line) {
  return {std::move(name), "", line,
          [line](Translation& t) { t.read_flags(split_quoted(t.flag(), line)); }};
}

}  // namespace

std::vector<ForeignFlag> mpirun_flags() {
  return {
      for_one_program(same_as("-np", "-c", "N")),
      same_as("--hostfile", "-machinefile", "FILE"),
      {"-f", "FILE", "--hostfile; surplus ranks go round the hosts again",
       [](Translation& t) {
         t.as_own("--hostfile", t.value());
         t.options.placement.wrap = true;
       }},
      {"-hosts", "LIST", "-H; with one dash, likewise",
       [](Translation& t) {
         t.as_own("-H", t.value());
         if (t.flag() == "-hosts") t.options.placement.wrap = true;  // two are horovodrun's
       }},
      {"-npernode", "K", "-N, whatever the hosts' slots",
       [](Translation& t) { ranks_per_node(t, t.value()); }},
      {"-ppn -perhost", "K", "the same; surplus ranks go round again",
       [](Translation& t) {
         ranks_per_node(t, t.value());
         t.options.placement.wrap = true;
       }},
      {"--map-by --mapby", "UNIT[:PE=N]", "slot, node, core, socket or ppr:K:node; N cores each",
       [](Translation& t) { map_by(t, t.value()); }},
      {"--bind-to --bindto", "UNIT", "also package, and core:N",
       [](Translation& t) { bind_to(t, t.value()); }},
      {"--cpus-per-proc --cpus-per-rank", "N", "--map-by :PE=N",
       [](Translation& t) { cores_per_rank(t, t.value()); }},
      short_for("--pernode", "-npernode 1"),
      short_for("--byslot", "--map-by slot"),
      short_for("--bynode", "--map-by node"),
      short_for("--bycore", "--map-by core"),
      short_for("--bysocket", "--map-by socket"),
      short_for("--nooversubscribe", "--map-by :NOOVERSUBSCRIBE"),
      short_for("--bind-to-core", "--bind-to core"),
      short_for("--bind-to-socket", "--bind-to socket"),
      short_for("--bind-to-none", "--bind-to none"),

      {"--mca --gmca --omca", "KEY VALUE", "-x OMPI_MCA_KEY=VALUE", mca_parameter("OMPI_MCA_"),
       ForeignFlag::Scope::program},
      {"--pmixmca", "KEY VALUE", "-x PMIX_MCA_KEY=VALUE", mca_parameter("PMIX_MCA_")},
      {"--prtemca", "KEY VALUE", "ssh, mapping and binding settings", mca_parameter("PRTE_MCA_")},
      {"-genv", "NAME VALUE", "-x NAME=VALUE",
       [](Translation& t) {
         const auto [name, text] = name_and_value(t);
         t.set_variable(name, text);
       }},
      {"-env", "NAME VALUE", "the same, for one of the programs joined by ':'",
       [](Translation& t) {
         const auto [name, text] = name_and_value(t);
         t.options.programs.back().exports.push_back(name + "=" + text);
       },
       ForeignFlag::Scope::program},
      for_one_program(same_as("--wdir", "-wd", "DIR")),
      same_as("--nic", "-iface", "NAME"),

      {"--output-filename", "DIR", "--output-dir",
       [](Translation& t) {
         const std::string folder = t.value();
         const std::string lower = to_lower(folder);
         if (lower.ends_with("nocopy") || lower.ends_with(":nojobid")) {
           refuse_input("{} takes only a folder; redirect xrun's output to hide it", t.flag());
         }
         t.as_own("--output-dir", folder);
       }},
      same_as("--tag-output", "-l -prepend-rank"),
      {"--merge-stderr-to-stdout", "", "the ranks' stderr goes to stdout",
       [](Translation& t) { t.options.merge_stderr = true; }},
      {"--report-bindings", "", "print each rank's CPUs and GPU",
       [](Translation& t) { t.options.cpus.report = true; }},
      {"--display-map", "", "print the plan, and run",
       [](Translation& t) { t.options.show_plan = true; }},

      always_so("--allow-run-as-root", "root may run xrun"),
      for_one_program(always_so("-genvall -envall", "the environment is forwarded")),
      always_so("-disable-x", "X is not forwarded"),
      always_so("-q --quiet", "xrun reports only trouble"),
  };
}

}  // namespace xrun
