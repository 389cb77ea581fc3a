#include "launcher/plan/layout.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "common/cpu/topology.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "launcher/plan/rank_file.hpp"
#include "launcher/plan/slots.hpp"
#include "scheduler_adapters/hosts/host_tally.hpp"

namespace xrun {
namespace {

enum class HostSource { list, file, scheduler, this_machine };

// Hosts, and the programs that take their slots in order.
struct Pool {
  Allocation allocation;
  HostSource source = HostSource::list;
  std::vector<size_t> programs;
};

void lend_logins(const Allocation& job, Allocation& own) {
  HostIndex index;
  for (const Host& host : job.hosts) index.add(host.name);
  for (Host& host : own.hosts) {
    const std::optional<size_t> found = index.find(host.name);
    if (!found) continue;
    if (host.user.empty()) host.user = job.hosts[*found].user;
    if (host.port == 0) host.port = job.hosts[*found].port;
  }
}

// If none would be left, the user can only mean the programs to share the hosts.
void take_away_slots(Allocation& allocation, const std::map<std::string, int>& taken) {
  std::vector<Host> left;
  for (Host host : allocation.hosts) {
    const auto found = taken.find(to_lower(host.name));
    if (host.is_counted && found != taken.end()) host.slots -= found->second;
    if (host.slots > 0) left.push_back(std::move(host));
  }
  if (!left.empty()) allocation.hosts = std::move(left);
}

class LayoutMaker {
 public:
  LayoutMaker(const Options& options, const Environment& environment,
              const std::function<bool(const Host&)>& is_here, const UnitSurvey& survey)
      : options_(options),
        rules_(options.placement),
        environment_(environment),
        is_here_(is_here),
        survey_(survey) {
    for (const ProgramOptions& program : options.programs)
      layout_.program_sizes.push_back(program.ranks);
  }

  Layout make(Allocation hosts) && {
    if (rules_.rank_file) {
      RankFile file = read_rank_file(*rules_.rank_file, hosts);
      follow(std::move(file.hosts));
      take_cpus(std::move(file.cpus_of_rank));
    } else if (rules_.sequential) {
      follow(read_host_sequence(options_.hostfile.value()));
    } else if (options_.has_hosts_for_one_program()) {
      place_by_program(std::move(hosts));
    } else {
      if (!options_.hosts && options_.host_list && options_.hostfile &&
          !requested_ranks(options_.programs))
        count_picked_names(*options_.host_list, hosts);
      layout_.ranks = place(hosts, source_of_hosts(), requested_ranks(options_.programs));
      layout_.allocation = std::move(hosts);
    }
    if (layout_.program_sizes.size() == 1) layout_.program_sizes = {layout_.ranks.size()};
    return std::move(layout_);
  }

 private:
  HostSource source_of_hosts() const {
    if (options_.host_list || options_.hosts) return HostSource::list;
    if (options_.hostfile) return HostSource::file;
    return detect_scheduler(environment_) == Scheduler::none ? HostSource::this_machine
                                                             : HostSource::scheduler;
  }

  // With no -np, a bare name in -H is one rank, whatever slots the host file gives it.
  void count_picked_names(const std::string& list, Allocation& picked) const {
    if (rules_.per_node || rules_.fills_units()) return;
    const std::vector<Host> named = parse_host_option(list).hosts;
    for (size_t i = 0; i < std::min(named.size(), picked.hosts.size()); ++i)
      picked.hosts[i].slots = named[i].slots;
  }

  RankMap place(Allocation& allocation, HostSource source, std::optional<int64_t> ranks) {
    if (ranks > max_ranks) refuse_input("{} ranks are over the limit of {}", *ranks, max_ranks);
    if (rules_.skips_this_host) {
      std::erase_if(allocation.hosts, is_here_);
      if (allocation.hosts.empty())
        refuse_input("--nolocal leaves no host of {}", allocation.source);
    }
    settle_slots(allocation, source, ranks);
    if (ranks && slots_look_like_cores(allocation.hosts, *ranks))
      limit_to_cores(allocation.hosts, *ranks);
    RankMap map = place_ranks(allocation, ranks, rules_, units_for_rules(allocation.hosts, ranks));
    for (int node = 0; node < map.nodes(); ++node) {
      Host& host = allocation.hosts[node];
      if (!host.is_counted) host.slots = std::max(host.slots, map.local_size(node));
    }
    return map;
  }

  void settle_slots(Allocation& allocation, HostSource source, std::optional<int64_t> ranks) {
    if (source == HostSource::scheduler)
      return stretch_schedulers_slots(allocation, ranks, options_, environment_);
    if (rules_.per_node || rules_.fills_units()) return;
    const bool has_default =
        rules_.default_slots > 0 || (rules_.slot_unit != CpuUnit::none && !ranks);
    if (has_default && source != HostSource::list) {
      give_default_slots(allocation.hosts);
    } else if (ranks) {
      if (!rules_.wrap && !rules_.oversubscribe)
        borrow_schedulers_slots(allocation, *ranks, environment_);
    } else if (source == HostSource::file) {
      if (auto remark = remark_on_missing_counts(allocation, environment_))
        layout_.remarks.push_back(std::move(*remark));
    }
  }

  // Then filling the first host's slots may take more cores than it has.
  bool slots_look_like_cores(const std::vector<Host>& hosts, int64_t ranks) const {
    const int each = options_.cpus.cores_per_rank;
    if (each < 2 || hosts.size() < 2 || rules_.per_node || rules_.needs_units() ||
        rules_.map_by == MapBy::node)
      return false;
    return ranks * each > hosts.front().slots && ranks * each <= count_slots(hosts);
  }

  // As in Open MPI 5, ranks move on to the next host when one has no cores left.
  void limit_to_cores(std::vector<Host>& hosts, int64_t ranks_left) {
    const CpuPlacement& cpus = options_.cpus;
    const bool by_core =
        cpus.numbering == CpuNumbering::cores && cpus.binding != CpuBinding::hwthread;
    std::vector<Host> limited = hosts;
    // A host that gets no rank may be down, so ask only as many as seem to be needed.
    int most_room = 0;
    for (size_t asked = 0; ranks_left > 0 && asked < hosts.size();) {
      std::vector<Host> next;
      for (int64_t hoped = 0; hoped < ranks_left && asked + next.size() < hosts.size();) {
        const int slots = next.emplace_back(hosts[asked + next.size()]).slots;
        hoped += most_room > 0 ? std::min(slots, most_room) : slots;
      }
      const auto cores = known_units(next, by_core ? CpuUnit::core : CpuUnit::hwthread);
      if (!cores) {
        layout_.remarks.emplace_back(
            "this plan assumes that each host has the cores for PE=N on all its slots; a real job "
            "first asks the hosts");
        return;
      }
      for (const int count : *cores) {
        const int room = count / cpus.cores_per_rank;
        int& slots = limited[asked++].slots;
        slots = std::min(slots, room);
        ranks_left -= slots;
        most_room = std::max(most_room, room);
      }
    }
    std::erase_if(limited, [](const Host& host) { return host.slots == 0; });
    if (ranks_left <= 0) hosts = std::move(limited);
  }

  void give_default_slots(std::vector<Host>& hosts) {
    if (std::ranges::all_of(hosts, &Host::is_counted)) return;
    std::vector<int> slots(hosts.size(), rules_.default_slots);
    if (rules_.default_slots == 0) {
      slots = count_units(hosts, rules_.slot_unit, 0);
      const int each = rules_.slot_unit <= CpuUnit::core ? options_.cpus.cores_per_rank : 0;
      for (int& count : slots) count /= std::max(each, 1);
    }
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (!hosts[i].is_counted) hosts[i].slots = std::max(hosts[i].slots, slots[i]);
    }
  }

  std::vector<int> units_for_rules(const std::vector<Host>& hosts, std::optional<int64_t> ranks) {
    if (!rules_.needs_units()) return {};
    if (!rules_.fills_units())
      return hosts.size() == 1 ? std::vector{1} : count_units(hosts, rules_.unit, 0);
    if (!ranks) return count_units(hosts, rules_.unit, 0);
    const int64_t filled = (*ranks + rules_.per_unit - 1) / rules_.per_unit;
    const int enough = static_cast<int>((filled + std::ssize(hosts) - 1) / std::ssize(hosts));
    // Then -np says it all, and the agent checks that its node has room.
    if (hosts.size() == 1 || filled == 1) return std::vector(hosts.size(), enough);
    // Each host has a unit, so no more than these can get ranks.
    const auto reached = hosts.begin() + std::min(filled, std::ssize(hosts));
    std::vector<int> units = count_units({hosts.begin(), reached}, rules_.unit, enough);
    units.resize(hosts.size(), 1);
    return units;
  }

  std::optional<std::vector<int>> known_units(const std::vector<Host>& hosts, CpuUnit unit) const {
    std::optional<Topology> topology = options_.dry_run ? described_topology() : std::nullopt;
    if (!topology &&
        (options_.start_method == StartMethod::local || std::ranges::all_of(hosts, is_here_))) {
      topology = read_topology(allowed_cpus());
    }
    if (topology) return std::vector(hosts.size(), static_cast<int>(topology->units(unit).size()));
    return survey_ ? std::optional(survey_(hosts, unit)) : std::nullopt;
  }

  // A guess is `enough`, or if that is 0, what this machine has.
  std::vector<int> count_units(const std::vector<Host>& hosts, CpuUnit unit, int enough) {
    if (auto known = known_units(hosts, unit)) return std::move(*known);
    const int guess =
        enough > 0 ? enough : static_cast<int>(read_topology(allowed_cpus()).units(unit).size());
    layout_.remarks.push_back(fmt::format(
        "this plan assumes that each host has {}, as {}; a real job first asks the hosts",
        count_of(guess, noun_for(unit)), enough > 0 ? "-np suggests" : "this machine has"));
    return std::vector(hosts.size(), guess);
  }

  static std::string_view noun_for(CpuUnit unit) {
    return unit == CpuUnit::numa ? "NUMA node" : cpu_unit_names[static_cast<size_t>(unit)];
  }

  // Programs with no hosts of their own share the job's, and so do those that name one file.
  std::vector<Pool> make_pools(Allocation hosts) const {
    std::vector<Pool> pools = {{std::move(hosts), source_of_hosts()}};
    std::map<std::string, size_t> pool_of_file;
    if (options_.hostfile) pool_of_file[*options_.hostfile] = 0;
    for (size_t index = 0; index < options_.programs.size(); ++index) {
      const ProgramOptions& program = options_.programs[index];
      size_t pool = 0;
      if (program.host_list) {
        pool = pools.size();
        pools.push_back({read_named_hosts(program.host_list, program.hostfile), HostSource::list});
        if (program.hostfile && program.ranks == 0)
          count_picked_names(*program.host_list, pools.back().allocation);
        lend_logins(pools.front().allocation, pools.back().allocation);
      } else if (program.hostfile) {
        pool = pool_of_file.try_emplace(*program.hostfile, pools.size()).first->second;
        if (pool == pools.size())
          pools.push_back({read_hostfile(*program.hostfile), HostSource::file});
      }
      pools[pool].programs.push_back(index);
    }
    // The job's hosts come last, to offer the slots that are left.
    std::ranges::rotate(pools, pools.begin() + 1);
    std::erase_if(pools, [](const Pool& pool) { return pool.programs.empty(); });
    return pools;
  }

  void place_by_program(Allocation hosts) {
    std::vector<int>& sizes = layout_.program_sizes;
    std::vector<std::vector<std::string>> hosts_of_program(sizes.size());
    HostTally tally;
    std::map<std::string, int> taken;
    int64_t total = 0;
    for (Pool& pool : make_pools(std::move(hosts))) {
      std::optional<int64_t> ranks;
      for (const size_t program : pool.programs) {
        if (sizes[program] > 0) ranks = ranks.value_or(0) + sizes[program];
        if (sizes[program] > 0 || pool.programs.size() == 1) continue;
        refuse_input("programs that share the hosts of {} each need their own -np",
                     pool.allocation.source);
      }
      // That was sized for all the programs.
      if (pool.source == HostSource::this_machine) pool.allocation.hosts.front().slots = 1;
      if (pool.source != HostSource::list) take_away_slots(pool.allocation, taken);
      const RankMap map = place(pool.allocation, pool.source, ranks);
      total += map.size();
      if (total > max_ranks) refuse_input("{} ranks are over the limit of {}", total, max_ranks);
      for (int node = 0; node < map.nodes(); ++node)
        taken[to_lower(pool.allocation.hosts[node].name)] += map.local_size(node);
      int rank = 0;
      for (const size_t program : pool.programs) {
        if (!ranks) sizes[program] = map.size();
        for (const int end = rank + sizes[program]; rank < end; ++rank) {
          hosts_of_program[program].push_back(pool.allocation.hosts[map.node_of(rank)].name);
        }
      }
      for (const Host& host : pool.allocation.hosts)
        tally.add(host.name, host.slots, host.user, host.port);
    }
    const std::string source = "the programs' own lists";
    HostSequence all{.allocation = {std::move(tally).finish(source), source}};
    for (const std::vector<std::string>& names : hosts_of_program) {
      all.host_of_rank.insert(all.host_of_rank.end(), names.begin(), names.end());
    }
    number_nodes(std::move(all));
  }

  void follow(HostSequence sequence) {
    const int64_t listed = std::ssize(sequence.host_of_rank);
    const int64_t ranks = requested_ranks(options_.programs).value_or(listed);
    if (ranks > listed) {
      refuse_input("{} asked for, but {} places only {}", count_of(ranks, "rank"),
                   sequence.allocation.source, listed);
    }
    sequence.host_of_rank.resize(ranks);
    number_nodes(std::move(sequence));
  }

  // In the order of their first ranks.
  void number_nodes(HostSequence sequence) {
    std::vector<Host>& hosts = sequence.allocation.hosts;
    std::map<std::string, size_t> position;
    for (size_t i = 0; i < hosts.size(); ++i) position[to_lower(hosts[i].name)] = i;
    std::vector<int> node_of_host(hosts.size(), -1);
    std::vector<Host> ordered;
    std::vector<int> node_of_rank;
    for (const std::string& name : sequence.host_of_rank) {
      const size_t host = position.at(to_lower(name));
      if (node_of_host[host] < 0) {
        node_of_host[host] = static_cast<int>(ordered.size());
        ordered.push_back(hosts[host]);
      }
      node_of_rank.push_back(node_of_host[host]);
    }
    for (size_t host = 0; host < hosts.size(); ++host) {
      if (node_of_host[host] < 0) ordered.push_back(hosts[host]);
    }
    layout_.allocation = {std::move(ordered), std::move(sequence.allocation.source)};
    layout_.ranks = RankMap(std::move(node_of_rank));
  }

  void take_cpus(std::vector<CpuChoice> cpus_of_rank) {
    for (int node = 0; node < layout_.ranks.nodes(); ++node) {
      HostCpus own{layout_.allocation.hosts[node].name};
      for (const int rank : layout_.ranks.ranks_on(node))
        own.by_local_rank.push_back(std::move(cpus_of_rank[rank]));
      if (!std::ranges::all_of(own.by_local_rank, &CpuChoice::empty))
        layout_.cpus.push_back(std::move(own));
    }
  }

  const Options& options_;
  const PlacementRules& rules_;
  const Environment& environment_;
  const std::function<bool(const Host&)>& is_here_;
  const UnitSurvey& survey_;
  Layout layout_;
};

}  // namespace

Layout lay_out(Allocation hosts, const Options& options, const Environment& environment,
               const std::function<bool(const Host&)>& is_here, const UnitSurvey& survey) {
  return LayoutMaker(options, environment, is_here, survey).make(std::move(hosts));
}

Allocation read_named_hosts(const std::optional<std::string>& list,
                            const std::optional<std::string>& file) {
  if (!list) return read_hostfile(file.value());
  return file ? pick_hosts(parse_host_option(*list), read_hostfile(*file))
              : parse_host_option(*list);
}

std::optional<int64_t> requested_ranks(const std::vector<ProgramOptions>& programs) {
  int64_t total = 0;
  for (const ProgramOptions& program : programs) total += program.ranks;
  return total > 0 ? std::optional(total) : std::nullopt;
}

}  // namespace xrun
