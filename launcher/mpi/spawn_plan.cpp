#include "launcher/mpi/spawn_plan.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text/text.hpp"
#include "scheduler_adapters/hosts/host_index.hpp"

namespace xrun {
namespace {

// Takes keys out as they are understood.
class InfoReader {
 public:
  explicit InfoReader(Entries info) : info_(std::move(info)) {}

  std::optional<std::string> take(const std::string& key) {
    auto entry = info_.extract(key);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

  void put_back(const std::string& key, const std::string& value) { info_[key] = value; }
  const Entries& rest() const { return info_; }

 private:
  Entries info_;
};

std::vector<Host> take_hosts(InfoReader& info, const std::filesystem::path& directory) {
  std::vector<Host> hosts;
  for (const std::string key : {"host", "hosts", "add-host", "hostfile", "add-hostfile"}) {
    const std::optional<std::string> value = info.take(key);
    if (!value) continue;
    try {
      const Allocation listed =
          key.ends_with("file") ? read_hostfile(directory / *value) : parse_host_option(*value);
      hosts.insert(hosts.end(), listed.hosts.begin(), listed.hosts.end());
    } catch (const Error& error) {
      refuse_input("the info key {} is read like -H or --hostfile: {}", quote(key), error.what());
    }
  }
  return hosts;
}

// As Open MPI has them: "node", "slot", "ppr:2:node", and "2:node" under the key "ppr".
void take_mapping(InfoReader& info, SlotRequest& request) {
  const auto set_turns = [&](int ranks) {
    for (auto& [place, turn] : request.turns) turn = ranks;
  };
  for (const std::string key : {"map_by", "ppr"}) {
    const std::optional<std::string> value = info.take(key);
    if (!value) continue;
    const std::string text = to_lower(*value);
    const std::vector<std::string_view> words = split(text, ':');
    const bool is_ppr = words.size() == (key == "ppr" ? 2 : 3) && words.back().starts_with("n") &&
                        words.back() != "numa";
    const auto each = is_ppr ? parse_int(words[words.size() - 2], 1, max_ranks) : std::nullopt;
    if (each) {
      set_turns(*each);
      request.is_one_round = true;
    } else if (text == "node" || text == "slot") {
      set_turns(text == "node" ? 1 : INT_MAX);
    } else {
      info.put_back(key, *value);
    }
  }
}

// Open MPI has done this itself.
void take_variables(InfoReader& info, Environment& variables) {
  const std::string lines = info.take("env").value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    const size_t equals = line.find('=');
    if (line.empty()) continue;
    if (equals == 0 || equals == std::string_view::npos)
      refuse_input("the info key 'env' takes lines of NAME=VALUE, not {}", quote(line));
    variables[std::string(line.substr(0, equals))] = line.substr(equals + 1);
  }
}

std::string directory_of_node(const SpawnParent& parent) {
  const Plan& plan = parent.plan;
  if (plan.commands.empty()) return plan.launch.directory;
  return plan.commands.at(plan.ranks.node_of(parent.rank)).directory;
}

int64_t count_ranks(const SpawnRequest& request) {
  int64_t total = 0;
  for (const SpawnRequest::Command& command : request.commands) total += command.ranks;
  return total;
}

}  // namespace

std::string describe(const SpawnRequest& request) {
  std::vector<std::string> names;
  for (const SpawnRequest::Command& command : request.commands) {
    const std::string name = quote(command.argv.empty() ? "" : command.argv.front());
    if (std::ranges::count(names, name) == 0 && names.size() <= most_listed) names.push_back(name);
  }
  return fmt::format("{} of {}", count_of(count_ranks(request), "rank"), list_some(names));
}

SpawnOrder read_spawn_request(const SpawnRequest& request, const SpawnParent& parent,
                              const SlotTable& table, MapBy map_by) {
  if (count_ranks(request) < 1 || count_ranks(request) > max_ranks)
    refuse_input("a world has 1 to {} ranks", max_ranks);
  const std::vector<Program>& programs = parent.plan.launch.programs;
  const Program& own = programs[program_of(programs, parent.rank)];
  const std::filesystem::path base =
      own.directory.empty() ? directory_of_node(parent) : own.directory;
  SpawnOrder order{.for_children = request.for_children};
  for (const SpawnRequest::Command& command : request.commands) {
    if (command.ranks < 0 || command.argv.empty() || command.argv.front().empty())
      refuse_input("a command has no program, or a negative number of ranks");
    InfoReader info(command.info);
    const std::optional<std::string> directory = info.take("wdir");
    Program program{.ranks = command.ranks,
                    .argv = command.argv,
                    .own_variables = command.variables,
                    .directory = directory ? base / *directory : base,
                    .search_path = info.take("path").value_or("")};
    take_variables(info, program.own_variables);
    program.own_variables.insert(own.own_variables.begin(), own.own_variables.end());

    SlotRequest slots{command.ranks};
    for (const Host& host : take_hosts(info, base)) {
      const bool is_parents = same_host(host.name, "localhost");
      slots.turns.emplace_back(is_parents ? parent.place : table.find(host.name), host.slots);
    }
    if (slots.turns.empty()) {
      for (int place = 0; place < table.size(); ++place)
        slots.turns.emplace_back(place, map_by == MapBy::node ? 1 : INT_MAX);
    }
    take_mapping(info, slots);

    for (const auto& [key, value] : info.rest())
      order.remarks.push_back(fmt::format("MPI_Comm_spawn: ignoring the info key {}", quote(key)));
    order.programs.push_back(std::move(program));
    order.slots.push_back(std::move(slots));
  }
  return order;
}

SpawnPlan plan_spawn(const Plan& job, int spawn, const SpawnOrder& order,
                     const std::vector<int>& places, const SlotTable& table) {
  SpawnPlan result{.plan = {.scheduler = job.scheduler, .launch = job.launch}};
  Plan& plan = result.plan;
  Launch& launch = plan.launch;
  launch.nodes.clear();
  std::map<int, int> node_at;
  std::vector<int> node_of_rank;
  for (const int place : places) {
    const auto [entry, is_new] = node_at.try_emplace(place, std::ssize(node_at));
    node_of_rank.push_back(entry->second);
    if (!is_new) continue;
    result.places.push_back(place);
    plan.nodes.push_back(table[place].host);
    launch.nodes.push_back(table[place].address);
  }
  plan.ranks = RankMap(std::move(node_of_rank));
  launch.rank_map = plan.ranks.blocks();
  launch.spawn = spawn;
  launch.programs = order.programs;
  launch.from_parent = order.for_children;
  launch.agents.clear();
  launch.input_rank.reset();
  launch.cpus.by_host.clear();  // a rank file speaks of the first world's ranks
  // The frameworks' ports are held for the first world.
  launch.tf_config = false;
  launch.master_port = launch.frameworks.jax_port = 0;
  launch.frameworks.tensorflow_ports.clear();
  launch.frameworks.torchrun = {};
  return result;
}

}  // namespace xrun
