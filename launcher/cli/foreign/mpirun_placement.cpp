// The flags of mpirun and mpiexec for hosts, mapping, ranking and binding.
#include <algorithm>

#include "common/cpu/cpu_choice.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"

namespace xrun {
namespace {

constexpr int most_cores_per_rank = 4096;
constexpr std::string_view unit_list = "hwthread, core, l1cache, l2cache, l3cache, numa or socket";

void allow_oversubscribing(Translation& t, bool allowed) {
  t.as_own(allowed ? "--oversubscribe" : "--no-oversubscribe", std::nullopt);
}

// They heed no slots here, or find them in a host's cores.
void ranks_per_node(Translation& t, const std::string& count) {
  t.as_own("-N", count);
  allow_oversubscribing(t, true);
}

void ranks_per_unit(Translation& t, const std::string& count, CpuUnit unit) {
  PlacementRules& rules = t.options.placement;
  rules.unit = unit;
  rules.per_unit = parse_count(t.flag(), count, 1, max_ranks);
}

// Intel's also takes "all" and "allcores".
void ranks_per_host_in_rounds(Translation& t, const std::string& count) {
  if (count == "all" || count == "allcores") {
    ranks_per_unit(t, "1", count == "all" ? CpuUnit::hwthread : CpuUnit::core);
  } else {
    ranks_per_node(t, count);
  }
  t.options.placement.wrap = true;
}

void cores_per_rank(Translation& t, std::string_view count) {
  const std::optional<int> cores = parse_int(count, 1, most_cores_per_rank);
  if (!cores)
    refuse_input("{} takes from 1 to {} cores, not {}", t.flag(), most_cores_per_rank,
                 quote(count));
  t.options.cpus.cores_per_rank = *cores;
}

bool is_whole_node(std::string_view word) {
  return word == "node" || word == "board" || word == "machine";
}

// A policy's words have colons or commas between them, but these two have commas of their own.
std::vector<std::string> words_of_policy(std::string_view policy) {
  std::vector<std::string> words;
  for (const std::string_view part : split(policy, ':')) {
    const std::string lower = to_lower(part);
    if (lower.starts_with("file=")) {
      words.push_back(fmt::format("file={}", part.substr(5)));
    } else if (lower.starts_with("pe-list=")) {
      words.push_back(lower);
    } else {
      for (const std::string_view word : split(lower, ',')) words.emplace_back(word);
    }
  }
  return words;
}

void map_per_resource(Translation& t, const std::string& count, const std::string& resource) {
  if (is_whole_node(resource)) return ranks_per_node(t, count);
  const std::optional<CpuUnit> unit = cpu_unit_named(resource);
  if (!unit)
    refuse_input("{} ppr:N:UNIT takes node, {}, not {}", t.flag(), unit_list, quote(resource));
  ranks_per_unit(t, count, *unit);
  t.options.cpus.map_unit = *unit;
  t.options.cpus.per_unit = t.options.placement.per_unit;
  t.as_own("--map-by", "slot");
}

void map_by_unit(Translation& t, const std::string& word) {
  PlacementRules& rules = t.options.placement;
  CpuPlacement& cpus = t.options.cpus;
  const std::optional<CpuUnit> unit = cpu_unit_named(word);
  if (!unit && word != "slot" && word != "seq" && word != "rankfile" && !is_whole_node(word)) {
    refuse_input("--map-by takes slot, node, ppr:N:UNIT, seq, {}, not {}", unit_list, quote(word));
  }
  t.as_own("--map-by", word == "node" ? "node" : "slot");
  rules.sequential = word == "seq";
  rules.per_unit = cpus.per_unit = 0;
  rules.unit = unit.value_or(rules.unit);
  cpus.map_unit = unit.value_or(CpuUnit::none);
  if (unit == CpuUnit::core && !t.origins.contains("bind-to")) t.as_own("--bind-to", "core");
}

void take_mapping_modifier(Translation& t, const std::string& word, const std::string& policy) {
  PlacementRules& rules = t.options.placement;
  CpuPlacement& cpus = t.options.cpus;
  const std::string value = word.substr(word.find('=') + 1);
  if (word.starts_with("pe=")) {
    cores_per_rank(t, value);
  } else if (word.starts_with("pe-list=")) {
    cpus.only = parse_cpu_choice(t.flag(), value);
  } else if (word.starts_with("file=") && policy == "rankfile") {
    rules.rank_file = value;
  } else if (word.starts_with("file=") && policy == "seq") {
    t.as_own("--hostfile", value);
  } else if (word == "oversubscribe" || word == "nooversubscribe") {
    allow_oversubscribing(t, word == "oversubscribe");
  } else if (word == "hwtcpus" || word == "corecpus") {
    cpus.numbering = word == "hwtcpus" ? CpuNumbering::hwthreads : CpuNumbering::cores;
  } else if (word == "span") {
    rules.map_span = policy != "ppr";
  } else if (word == "nolocal") {
    rules.skips_this_host = true;
  } else if (word == "ordered") {
    cpus.one_each = true;
  } else if (const auto width = parse_int(word, 1, most_cores_per_rank);
             width && cpu_unit_named(policy)) {
    cpus.map_width = *width;  // Hydra's
  } else if (word != "inherit" && word != "noinherit") {
    refuse_input(
        "--map-by takes the modifiers PE=N, PE-LIST=CPUS, ORDERED, SPAN, HWTCPUS, CORECPUS, "
        "NOLOCAL "
        "and [NO]OVERSUBSCRIBE, and FILE=PATH after seq or rankfile, not {}",
        quote(word));
  }
}

void rank_by(Translation& t, const std::string& policy) {
  PlacementRules& rules = t.options.placement;
  const std::vector<std::string> words = words_of_policy(policy);
  const std::string& first = words.front();
  const std::string modifier = words.size() > 1 ? words[1] : "";
  const std::optional<CpuUnit> unit = cpu_unit_named(first);
  const bool is_known =
      unit || is_whole_node(first) || first == "slot" || first == "fill" || first == "span";
  if (!is_known || words.size() > 2 ||
      (words.size() == 2 && modifier != "span" && modifier != "fill")) {
    refuse_input("{} takes slot, node, fill, span, or {} with :SPAN or :FILL, not {}", t.flag(),
                 unit_list, quote(policy));
  }
  const bool spans = first == "span" || (unit && modifier == "span");
  rules.rank_by = first == "node" ? RankBy::node : spans ? RankBy::span : RankBy::slot;
  if (spans && rules.unit == CpuUnit::none) rules.unit = unit.value_or(CpuUnit::none);
  // Going round the smallest units fills each of the larger in turn.
  const bool fills = first == "fill" || (unit && modifier == "fill");
  t.options.cpus.rank_unit = fills ? CpuUnit::hwthread : unit.value_or(CpuUnit::none);
}

// Hydra's "user:0+2,1+3".
void bind_to_users_lists(Translation& t, std::string_view lists) {
  CpuPlacement& cpus = t.options.cpus;
  for (const std::string_view list : split(lists, ',')) {
    std::string text(list);
    std::ranges::replace(text, '+', ',');
    cpus.by_local_rank.push_back(parse_cpu_choice(t.flag(), text));
  }
  cpus.numbering = CpuNumbering::system;
}

// Hydra's "core:2". Its ranks start over when the node is full.
void bind_to_several(Translation& t, std::optional<CpuUnit> unit, const std::string& count) {
  CpuPlacement& cpus = t.options.cpus;
  if (unit > CpuUnit::core) {
    cpus.bind_width = parse_count(t.flag(), count, 1, most_cores_per_rank);
  } else {
    cores_per_rank(t, count);
    cpus.overload = true;
  }
}

std::function<void(Translation&)> hosts_in_rounds(const std::string& own) {
  return [own](Translation& t) {
    t.as_own(own, t.value());
    // With two dashes it is horovodrun's.
    if (t.flag() != "--hosts") t.options.placement.wrap = true;
  };
}

}  // namespace

std::optional<CpuUnit> cpu_unit_named(std::string_view word) {
  static constexpr std::pair<std::string_view, CpuUnit> spellings[] = {
      {"hwthread hwthreads thread threads", CpuUnit::hwthread},
      {"core cores", CpuUnit::core},
      {"l1cache l1dcache l1ucache cache1", CpuUnit::l1cache},
      {"l2cache l2dcache l2ucache cache2", CpuUnit::l2cache},
      {"l3cache l3dcache l3ucache cache3 cache", CpuUnit::l3cache},
      {"numa numas", CpuUnit::numa},
      {"socket sockets sock package packages", CpuUnit::socket}};
  for (const auto& [names, unit] : spellings) {
    if (is_word_of(names, word)) return unit;
  }
  return std::nullopt;
}

void map_by(Translation& t, const std::string& policy) {
  const std::vector<std::string> words = words_of_policy(policy);
  const std::string& first = words.front();
  size_t modifiers = 1;
  if (first == "ppr") {
    if (words.size() < 3) refuse_input("{} takes ppr:N:UNIT, not {}", t.flag(), quote(policy));
    map_per_resource(t, words[1], words[2]);
    modifiers = 3;
  } else if (first.starts_with("pe=") || first.starts_with("pe-list=")) {
    modifiers = 0;
  } else if (!first.empty()) {
    map_by_unit(t, first);
  }
  for (const std::string& word : std::span(words).subspan(modifiers))
    take_mapping_modifier(t, word, first);
  if (first == "rankfile" && !t.options.placement.rank_file)
    refuse_input("{} rankfile needs :FILE=PATH", t.flag());
}

void bind_to(Translation& t, const std::string& policy) {
  CpuPlacement& cpus = t.options.cpus;
  cpus.by_local_rank.clear();
  if (to_lower(policy).starts_with("user:")) {
    bind_to_users_lists(t, policy.substr(5));
    return t.as_own("--bind-to", "auto");
  }
  const std::vector<std::string> words = words_of_policy(policy);
  std::string name = words.front();
  const std::optional<CpuUnit> unit = cpu_unit_named(name);
  for (const std::string& word : std::span(words).subspan(1)) {
    if (word == "overload-allowed" || word == "overload" || word == "no-overload") {
      cpus.overload = word != "no-overload";
    } else if (word == "ordered" && name == "cpu-list") {
      cpus.one_each = true;
    } else if (word == "report") {
      cpus.report = true;
    } else if (unit && !word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
      bind_to_several(t, unit, word);
    } else if (word != "if-supported") {
      refuse_input(
          "{} takes a count, OVERLOAD-ALLOWED, IF-SUPPORTED or REPORT after its unit, not {}",
          t.flag(), quote(word));
    }
  }
  if (name.empty()) return;  // only modifiers
  if (name == "rr") {
    bind_to_several(t, CpuUnit::hwthread, "1");
    cpus.numbering = CpuNumbering::system;
    name = "hwthread";
  }
  if (unit) name = cpu_unit_names[static_cast<size_t>(*unit)];
  if (is_whole_node(name)) name = "none";
  if (name == "cpu-list" || name == "gpu") name = "auto";
  t.as_own("--bind-to", name);
}

std::vector<ForeignFlag> mpirun_placement_flags() {
  return {
      for_one_program(same_as("-np", "-c", "N")),
      {"-usize", "N", "--universe-size; also SYSTEM and INFINITE",
       [](Translation& t) {
         const std::string size = t.value();
         if (to_lower(size) == "system") return;
         t.as_own("--universe-size",
                  to_lower(size) == "infinite" ? std::to_string(max_ranks) : size);
       }},
      for_one_program(same_as("--hostfile", "-machinefile -machine", "FILE")),
      gives_parameter("orte_default_hostfile", "--default-hostfile", "FILE",
                      "--hostfile, if nothing else names hosts"),
      {"-f", "FILE", "--hostfile; surplus ranks go round the hosts again",
       hosts_in_rounds("--hostfile"), ForeignFlag::Scope::program},
      {"-hosts -hostlist -hosts-group", "LIST", "-H; likewise, except for --hosts",
       hosts_in_rounds("-H"), ForeignFlag::Scope::program},
      short_for("--nolocal -skip-launch-node", "--map-by :NOLOCAL"),
      short_for("--nooversubscribe", "--map-by :NOOVERSUBSCRIBE"),
      {"--rankfile -rf", "FILE", "each rank's host and cores, as in 'rank 0=a slot=1:0-3'",
       [](Translation& t) { t.options.placement.rank_file = t.value(); }},

      {"-npernode", "K", "-N, whatever the hosts' slots",
       [](Translation& t) { ranks_per_node(t, t.value()); }},
      {"-ppn -perhost -grr", "K", "the same; surplus ranks go round again",
       [](Translation& t) { ranks_per_host_in_rounds(t, t.value()); }},
      short_for("--pernode", "-npernode 1"),
      short_for("-rr", "-ppn 1"),
      {"-npersocket", "K", "--map-by ppr:K:socket",
       [](Translation& t) { map_per_resource(t, t.value(), "socket"); }},
      {"--ppr", "K:UNIT", "--map-by ppr:K:UNIT",
       [](Translation& t) { map_by(t, "ppr:" + t.value()); }},
      {"--map-by --mapby", "POLICY",
       "slot, node, seq, a UNIT or ppr:K:UNIT, then :PE=N, :SPAN and so on; a UNIT is hwthread, "
       "core, l1cache, l2cache, l3cache, numa or socket",
       [](Translation& t) { map_by(t, t.value()); }},
      {"--rank-by --rankby", "ORDER", "slot, node, fill, span or a UNIT",
       [](Translation& t) { rank_by(t, t.value()); }},
      short_for("--byslot", "--map-by slot"),
      short_for("--bynode", "--map-by node"),
      short_for("--bycore", "--map-by core"),
      short_for("--bysocket", "--map-by socket"),

      {"--bind-to --bindto", "UNIT", "also UNIT:N, cpu-list:ordered, rr and user:0+1,2+3",
       [](Translation& t) { bind_to(t, t.value()); }},
      short_for("--bind-to-core", "--bind-to core"),
      short_for("--bind-to-socket", "--bind-to socket"),
      short_for("--bind-to-none", "--bind-to none"),
      {"--cpus-per-proc --cpus-per-rank", "N", "--map-by :PE=N",
       [](Translation& t) { cores_per_rank(t, t.value()); }},
      {"--cpu-list --cpu-set --slot-list", "CORES",
       "keep to these cores of each host, such as 0,4-7",
       [](Translation& t) { t.options.cpus.only = parse_cpu_choice(t.flag(), t.value()); }},
      {"--use-hwthread-cpus", "",
       "PE=N, lists of cores and missing slot counts mean hardware threads",
       [](Translation& t) {
         t.options.cpus.numbering = CpuNumbering::hwthreads;
         t.options.placement.slot_unit = CpuUnit::hwthread;
       }},
      gives_parameter("PALS_CPU_BIND", "--cpu-bind", "HOW",
                      "none, depth, a UNIT, list:0-3:4-7 or mask:0xf,0xf0"),
      gives_parameter("PALS_DEPTH", "--depth -d", "N", "N CPUs for each rank"),
      {"-binding", "KEY=VALUE;...", "pin, domain, order, cell and map, as the I_MPI_PIN* variables",
       give_intel_binding},
      {"-gpus-per-proc", "K", "--gpus-per-rank K --gpu-bind isolate",
       [](Translation& t) {
         if (const std::string count = t.value(); to_lower(count) != "auto")
           t.as_own("--gpus-per-rank", count);
         t.as_own("--gpu-bind", "isolate");
       }},
      {"-membind --mem-bind", "HOW",
       "not needed for none, local and firsttouch; others are refused",
       [](Translation& t) {
         const std::string policy = t.value();
         if (is_word_of("none local firsttouch verbose,local verbose,none", policy)) return;
         refuse_input("{} {} is not supported; run the program under numactl", t.flag(),
                      quote(policy));
       }},
  };
}

}  // namespace xrun
