#include "launcher/plan/rank_file.hpp"

#include <map>
#include <utility>

#include "common/cpu/cpu_choice.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/host_entry.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"
#include "scheduler_adapters/hosts/line_reader.hpp"

namespace xrun {
namespace {

struct RankLine {
  int rank = 0;
  std::string host;
  CpuChoice cpus;
};

// "S0:C0-1" is "0:0-1".
std::string without_unit_letters(std::string_view slots) {
  std::string plain;
  char before = ';';
  for (const char c : slots) {
    const bool is_socket = (c == 'S' || c == 's') && (before == ';' || before == ',');
    const bool is_core = (c == 'C' || c == 'c') && before == ':';
    const bool has_socket = slots.find(':') != std::string_view::npos;
    if (!has_socket || (!is_socket && !is_core)) plain += c;
    before = c;
  }
  return plain;
}

// Spaces round '=' are allowed.
RankLine parse_rank_line(std::string_view line) {
  std::string spaced;
  for (const char c : line) spaced += c == '=' ? std::string(" = ") : std::string(1, c);
  const std::vector<std::string_view> words = split_words(spaced);
  const bool has_cpus = words.size() == 7 && words[5] == "=" &&
                        (to_lower(words[4]) == "slot" || to_lower(words[4]) == "slots");
  if ((words.size() != 4 && !has_cpus) || to_lower(words[0]) != "rank" || words[2] != "=") {
    refuse_input("write a line as 'rank 0=host slot=0-3'");
  }
  const std::optional<int> rank = parse_int(words[1], 0, max_ranks - 1);
  if (!rank) refuse_input("{} is not a rank from 0 to {}", quote(words[1]), max_ranks - 1);
  return {*rank, std::string(words[3]),
          has_cpus ? parse_cpu_choice("slot", without_unit_letters(words[6])) : CpuChoice{}};
}

Host find_ranks_host(std::string_view text, const Allocation& known, const HostIndex& index) {
  if (text.starts_with("+n") || text.starts_with("+N")) {
    const int hosts = static_cast<int>(known.hosts.size());
    if (const auto place = parse_int(text.substr(2), 0, hosts - 1)) return known.hosts[*place];
    refuse_input("{} has only {}, counted from +n0", known.source, count_of(hosts, "host"));
  }
  const HostEntry entry = parse_host_entry(text);
  if (entry.slots) refuse_input("a rank's host takes no count");
  const std::optional<size_t> place = index.find(entry.hosts);
  Host host = place ? known.hosts[*place] : Host{std::string(entry.hosts)};
  if (!entry.user.empty()) host.user = entry.user;
  return host;
}

}  // namespace

RankFile read_rank_file(const std::string& path, const Allocation& known) {
  const std::string origin = "rank file " + quote(path);
  HostIndex index;
  for (const Host& host : known.hosts) index.add(host.name);
  std::map<int, RankLine> lines;
  HostTally tally;
  read_lines(path, origin, [&](std::string_view text) {
    RankLine line = parse_rank_line(text);
    const Host host = find_ranks_host(line.host, known, index);
    tally.add(host.name, 1, host.user, host.port);
    line.host = host.name;
    const int rank = line.rank;
    if (!lines.emplace(rank, std::move(line)).second)
      refuse_input("rank {} has a line already", rank);
  });

  RankFile file{.hosts = {.allocation = {std::move(tally).finish(origin), origin}}};
  for (auto& [rank, line] : lines) {
    const size_t next = file.cpus_of_rank.size();
    if (static_cast<size_t>(rank) != next) refuse_input("{} has no line for rank {}", origin, next);
    file.hosts.host_of_rank.push_back(std::move(line.host));
    file.cpus_of_rank.push_back(std::move(line.cpus));
  }
  return file;
}

}  // namespace xrun
