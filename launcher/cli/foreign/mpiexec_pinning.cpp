// Intel MPI and Cray PALS each spread a binding over several parameters.
#include <algorithm>

#include "common/cpu/cpu_choice.hpp"
#include "common/error.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/launcher_parameters.hpp"

namespace xrun {
namespace {

constexpr int widest_domain = 4096;

void bind_each_rank(Translation& t, std::vector<CpuChoice> choices) {
  bind_to(t, "auto");
  t.options.cpus.by_local_rank = std::move(choices);
  t.options.cpus.numbering = CpuNumbering::system;
}

// `parse` is parse_cpu_choice or parse_cpu_mask.
std::vector<CpuChoice> choices_in(const Translation& t, std::string_view text, char separator,
                                  decltype(parse_cpu_mask)& parse) {
  std::vector<CpuChoice> choices;
  for (const std::string_view each : split(text, separator))
    choices.push_back(parse(t.flag(), each));
  return choices;
}

std::optional<int> openmp_threads(const Translation& t, const Environment& environment) {
  const std::string threads = value_for_ranks("OMP_NUM_THREADS", t, 0, environment).value_or("");
  return parse_int(split(threads, ',').front(), 1, widest_domain);
}

void pin_to_domains(Translation& t, const std::string& domain, const Environment& environment) {
  if (domain.starts_with('[') && domain.ends_with(']')) {
    return bind_each_rank(t,
                          choices_in(t, domain.substr(1, domain.size() - 2), ',', parse_cpu_mask));
  }
  if (domain == "node" || cpu_unit_named(domain)) return bind_to(t, domain);
  const std::string size = domain.substr(0, domain.find(':'));
  const std::optional<int> threads =
      size == "omp" ? openmp_threads(t, environment) : parse_int(size, 1, widest_domain);
  if ((!threads && size != "auto" && size != "omp") ||
      (domain != size && domain != size + ":compact")) {
    refuse_input(
        "{} takes a unit such as socket, a number, omp, auto or [MASK,...], with no layout but "
        ":compact, not {}",
        t.flag(), quote(domain));
  }
  bind_to(t, "hwthread");
  t.options.cpus.bind_width = threads.value_or(0);
}

void pin_to_processors(Translation& t, const std::string& list) {
  static constexpr std::pair<std::string_view, const char*> sets[] = {
      {"all", "hwthread"}, {"allcores", "core"}, {"allsocks", "socket"}};
  for (const auto& [name, unit] : sets) {
    if (list == name) return bind_to(t, unit);
  }
  if (list.find_first_of(":*") != std::string::npos) {
    refuse_input("{} takes CPUs such as 0,4-7, or all, allcores or allsocks, not {}", t.flag(),
                 quote(list));
  }
  bind_to(t, "auto");
  CpuPlacement& cpus = t.options.cpus;
  cpus.only = parse_cpu_choice(t.flag(), list);
  cpus.one_each = true;
  cpus.numbering = CpuNumbering::system;
}

void order_domains(Translation& t, const std::string& order) {
  if (!is_word_of("bunch spread compact range scatter", order)) {
    refuse_input("I_MPI_PIN_ORDER takes bunch, spread, compact, range or scatter, not {}",
                 quote(order));
  }
  CpuPlacement& cpus = t.options.cpus;
  cpus.spread = order != "compact" && order != "range";
  if (order == "scatter") cpus.rank_unit = CpuUnit::socket;
}

std::string parameter_text(const Translation& t, std::string_view names,
                           std::string_view otherwise = "") {
  const LauncherParameter* given = find_parameter(t.mpirun.parameters, names);
  return given != nullptr ? to_lower(given->text) : std::string(otherwise);
}

}  // namespace

void give_intel_binding(Translation& t) {
  static constexpr std::pair<std::string_view, const char*> keys[] = {
      {"pin", "I_MPI_PIN"},
      {"domain", "I_MPI_PIN_DOMAIN"},
      {"order", "I_MPI_PIN_ORDER"},
      {"cell", "I_MPI_PIN_CELL"},
      {"map", "I_MPI_PIN_PROCESSOR_LIST"}};
  const std::string settings = t.value();
  // Older releases of MPICH have this name for -bind-to.
  if (settings.find('=') == std::string::npos) return bind_to(t, settings);
  for (const std::string_view setting : split(settings, ';')) {
    if (setting.empty()) continue;
    const size_t equals = setting.find('=');
    const auto* key = std::ranges::find(keys, trim(setting.substr(0, equals)),
                                        [](const auto& each) { return each.first; });
    if (key == std::end(keys) || equals == std::string_view::npos) {
      refuse_input("{} takes pin=, domain=, order=, cell= and map=, not {}", t.flag(),
                   quote(setting));
    }
    const std::string text(trim(setting.substr(equals + 1)));
    const bool is_order = key->first == "map" && is_word_of("bunch spread scatter", text);
    t.mpirun.parameters[is_order ? "I_MPI_PIN_ORDER" : key->second] = {t.flag(), text, true};
  }
}

void pin_as_intel_does(Translation& t, const Environment& environment) {
  if (!parse_their_switch("I_MPI_PIN", parameter_text(t, "I_MPI_PIN", "on")))
    return bind_to(t, "none");
  const LauncherParameters& given = t.mpirun.parameters;
  const LauncherParameter* places =
      find_parameter(given, "I_MPI_PIN_DOMAIN I_MPI_PIN_PROCESSOR_LIST");
  // Pinning alone is what xrun does by itself, near the GPUs. A cell is no domain.
  if (places == nullptr && !given.contains("I_MPI_PIN_ORDER")) return;
  if (places == nullptr) {
    pin_to_domains(t, "auto", environment);
  } else if (places == find_parameter(given, "I_MPI_PIN_DOMAIN")) {
    pin_to_domains(t, to_lower(places->text), environment);
  } else {
    pin_to_processors(t, to_lower(places->text));
  }
  order_domains(t, parameter_text(t, "I_MPI_PIN_ORDER", "bunch"));
}

void bind_as_pals_does(Translation& t, const Environment&) {
  CpuPlacement& cpus = t.options.cpus;
  std::string how = parameter_text(t, "PALS_CPU_BIND", "depth");
  if (how == "verbose" || how.starts_with("verbose,")) {
    cpus.report = true;
    how = how == "verbose" ? "depth" : how.substr(8);
  }
  if (how.starts_with("list:"))
    return bind_each_rank(t, choices_in(t, how.substr(5), ':', parse_cpu_choice));
  if (how.starts_with("mask:"))
    return bind_each_rank(t, choices_in(t, how.substr(5), ',', parse_cpu_mask));
  const std::optional<CpuUnit> unit = how == "depth" ? CpuUnit::hwthread : cpu_unit_named(how);
  if (!unit && how != "none") {
    refuse_input(
        "{} takes none, depth, thread, core, numa, socket, list:CPUS:... or mask:MASK,..., not {}",
        t.flag(), quote(how));
  }
  bind_to(t, how == "depth" ? "hwthread" : how);
  if (!unit || unit > CpuUnit::core) return;
  const LauncherParameter* depth = find_parameter(t.mpirun.parameters, "PALS_DEPTH");
  cpus.cores_per_rank =
      depth != nullptr ? parse_count(depth->who, depth->text, 1, widest_domain) : 1;
  cpus.overload = true;
  if (unit == CpuUnit::hwthread) cpus.numbering = CpuNumbering::system;
}

}  // namespace xrun
