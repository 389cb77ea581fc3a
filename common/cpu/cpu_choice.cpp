#include "common/cpu/cpu_choice.hpp"

#include <algorithm>
#include <string>
#include <tuple>

#include "common/error.hpp"
#include "common/text/number_range.hpp"
#include "common/text/text.hpp"

namespace xrun {
namespace {

constexpr int highest_cpu = 65535;

CpuList numbered_unit(int number, CpuNumbering numbering, const std::vector<CpuList>& units,
                      const std::string& place) {
  if (numbering != CpuNumbering::system) {
    if (number >= 0 && number < std::ssize(units)) return units[number];
    const std::string_view noun = numbering == CpuNumbering::cores ? "core" : "hardware thread";
    refuse_input("cannot bind to {} {}: the job has only {} {}, numbered from 0", noun, number,
                 count_of(std::ssize(units), noun), place);
  }
  if (std::ranges::binary_search(units, CpuList{number})) return {number};
  CpuList all;
  for (const CpuList& unit : units) all.push_back(unit.front());
  refuse_input("cannot bind to CPU {}: the job has only CPUs {} {}", number, fold_numbers(all),
               place);
}

}  // namespace

CpuChoice parse_cpu_choice(std::string_view who, std::string_view text) {
  const auto refuse = [&] {
    refuse_input("{} takes CPUs such as 0,4-7, not {}", who, quote(text));
  };
  const auto number = [&](std::string_view digits) {
    const std::optional<int> value = parse_int(trim(digits), 0, highest_cpu);
    if (!value) refuse();
    return value.value_or(0);
  };
  CpuChoice choice;
  for (const std::string_view part : split(text, ';')) {
    int socket = CpuRange::every;
    for (std::string_view item : split(part, ',')) {
      if (const size_t colon = item.find(':'); colon != std::string_view::npos) {
        socket = number(item.substr(0, colon));
        item.remove_prefix(colon + 1);
      }
      CpuRange& range = choice.emplace_back(CpuRange{.socket = socket});
      if (item == "*") continue;
      const auto numbers = parse_range(item, 0, highest_cpu);
      if (!numbers) refuse();
      std::tie(range.first, range.last) = numbers.value();
    }
  }
  return choice;
}

CpuChoice parse_cpu_mask(std::string_view who, std::string_view text) {
  constexpr std::string_view hex = "0123456789abcdef";
  std::string digits = to_lower(trim(text));
  if (digits.starts_with("0x")) digits.erase(0, 2);
  if (digits.find_first_not_of(hex) != std::string::npos ||
      digits.find_first_not_of('0') == std::string::npos || std::ssize(digits) > highest_cpu / 4) {
    refuse_input("{} takes masks of CPUs such as 0xf0, not {}", who, quote(text));
  }
  CpuChoice choice;
  for (int cpu = 0; cpu < 4 * std::ssize(digits); ++cpu) {
    const size_t digit = hex.find(digits[digits.size() - 1 - cpu / 4]);
    if ((digit >> cpu % 4 & 1) != 0) choice.push_back({cpu, cpu});
  }
  return choice;
}

std::vector<CpuList> numbered_units(const Topology& topology, CpuNumbering numbering) {
  std::vector<CpuList> units =
      numbering == CpuNumbering::cores ? topology.cores : topology.hwthreads;
  if (numbering == CpuNumbering::system) std::ranges::sort(units);
  return units;
}

std::vector<CpuList> chosen_units(const CpuChoice& choice, CpuNumbering numbering,
                                  const Topology& topology) {
  const std::vector<CpuList> of_node = numbered_units(topology, numbering);
  std::vector<CpuList> chosen;
  for (const auto& [first, last, socket] : choice) {
    if (socket >= std::ssize(topology.sockets)) {
      refuse_input("cannot bind to socket {}: the job has only {} here, numbered from 0", socket,
                   count_of(std::ssize(topology.sockets), "socket"));
    }
    const std::vector<CpuList> units =
        socket < 0 ? of_node
                   : numbered_units(topology.cut_down_to(topology.sockets[socket]), numbering);
    const std::string place = socket < 0 ? "here" : fmt::format("on socket {}", socket);
    if (last < first) chosen.insert(chosen.end(), units.begin(), units.end());
    for (int number = first; number <= last; ++number) {
      chosen.push_back(numbered_unit(number, numbering, units, place));
    }
  }
  return chosen;
}

}  // namespace xrun
