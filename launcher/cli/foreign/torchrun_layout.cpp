// How many ranks run where, and whether other xruns take part.
#include <algorithm>
#include <cstring>

#include "common/error.hpp"
#include "common/gpu/nvml_survey.hpp"
#include "common/limits.hpp"
#include "common/os/cpu_mask.hpp"
#include "common/text/text.hpp"
#include "launcher/cli/foreign/translation.hpp"
#include "launcher/plan/this_machine.hpp"
#include "scheduler_adapters/gpu_grant.hpp"

namespace xrun {
namespace {

using Given = TorchrunFlags::Value;

constexpr int usual_static_port = 29500;
constexpr int usual_c10d_port = 29400;

int count_gpus_here(const Environment& environment) {
  if (const auto granted = read_gpu_grant(environment)) {
    return static_cast<int>(granted->tokens.size());
  }
  return static_cast<int>(tokens_for(survey_gpus(NvmlSession()).usable).size());
}

int count_ranks_here(const Given& given, const Environment& environment) {
  const std::string& text = given.text;
  if (text != "gpu" && text != "xpu" && text != "cpu" && text != "auto") {
    if (const auto count = parse_int(text, 1, max_ranks)) return *count;
    refuse_input("{} takes gpu, cpu, auto or a number from 1 to {}, not {}", given.who, max_ranks,
                 quote(text));
  }
  const int gpus = text == "cpu" ? 0 : count_gpus_here(environment);
  if (gpus > 0) return gpus;
  if (text == "cpu" || text == "auto") return std::max(1, static_cast<int>(read_cpu_mask().size()));
  refuse_input("{} asks for a rank on each GPU, but {} has none for this job; give a number",
               given.who, this_host_name());
}

NodeRange read_node_range(const Given& given) {
  const std::vector<std::string_view> ends = split(given.text, ':');
  const std::optional<int> least = parse_int(ends.front(), 1, max_ranks);
  const std::optional<int> most = parse_int(ends.back(), least.value_or(1), max_ranks);
  if (ends.size() <= 2 && least && most) return {*least, *most};
  refuse_input("{} takes a number of nodes from 1 to {}, or MIN:MAX, not {}", given.who, max_ranks,
               quote(given.text));
}

// Nothing leaves it to -np, -N or the hosts' slots.
std::optional<int> read_ranks_per_node(const TorchrunFlags& flags, Options& options, int nodes,
                                       Environment environment) {
  for (const std::string& entry : options.exports) {
    const size_t equals = entry.find('=');
    if (equals != std::string::npos)
      environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  if (const Given* total = flags.find("num-processes")) {
    const int ranks = parse_count(total->who, total->text, 1, max_ranks);
    if (!flags.has("nnodes") && (options.host_list || options.hostfile)) {
      options.programs.front().ranks = ranks;
      return std::nullopt;
    }
    if (ranks % nodes == 0) return ranks / nodes;
    refuse_input("{} {} cannot be shared equally among {} nodes", total->who, ranks, nodes);
  }
  if (const Given* given = flags.find("nproc-per-node")) {
    return count_ranks_here(*given, environment);
  }
  if (places_ranks_itself(options)) return std::nullopt;
  if (const Given* all = flags.find("multi-gpu")) {
    return count_ranks_here({all->who, "gpu"}, environment);
  }
  return flags.are_deepspeeds ? std::max(1, count_gpus_here(environment)) : 1;
}

// HOST, HOST:PORT, or those with an IPv6 address in brackets.
void read_endpoint(const Given& given, JoinOptions& join) {
  std::string_view host = trim(given.text);
  const size_t colon = host.rfind(':');
  if (colon != std::string_view::npos && !host.ends_with(']') && !IpAddress::parse(host)) {
    join.port = parse_count("the port of " + given.who, host.substr(colon + 1), 0, UINT16_MAX);
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || std::strchr("._-", c); };
  if (!IpAddress::parse(host) &&
      (host.empty() || host.size() > 255 || !std::ranges::all_of(host, is_plain))) {
    refuse_input("{} takes a host such as node1, node1:29400 or [fd00::1]:29400, not {}", given.who,
                 quote(given.text));
  }
  join.host = host;
}

void read_rendezvous_settings(const Given& given, JoinOptions& join,
                              std::vector<std::string>& remarks) {
  for (const std::string_view entry : split(given.text, ',')) {
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos) {
      refuse_input("{} takes KEY=VALUE,..., not {}", given.who, quote(given.text));
    }
    const std::string_view key = trim(entry.substr(0, equals));
    const std::string text = to_lower(trim(entry.substr(equals + 1)));
    const auto seconds = [&] {
      return std::chrono::seconds(
          parse_count(fmt::format("{} in {}", key, given.who), text, 0, 31'536'000));
    };
    if (key == "join_timeout" || key == "timeout") {
      join.timeout = seconds();
    } else if (key == "last_call_timeout") {
      join.last_call = seconds();
    } else if (key == "is_host") {
      join.is_host = is_word_of("1 true t yes y", text);
      if (!*join.is_host && !is_word_of("0 false f no n", text)) {
        refuse_input("is_host in {} is 1 or 0, not {}", given.who, quote(text));
      }
    } else if (key != "read_timeout" && key != "close_timeout" && entry != "store_type=tcp") {
      // Those two limit calls to a store, and xrun makes none.
      remarks.push_back(fmt::format("{} in {} has no effect", quote(key), given.who));
    }
  }
}

bool is_static(const TorchrunFlags& flags) {
  const Given* backend = flags.find("rdzv-backend");
  return !flags.has("standalone") && (backend == nullptr || backend->text == "static");
}

JoinOptions read_meeting_place(const TorchrunFlags& flags, Options& options) {
  JoinOptions join{.host = "localhost",
                   .port = is_static(flags) ? usual_static_port : usual_c10d_port};
  const Given* endpoint = flags.find("rdzv-endpoint");
  // Without an endpoint c10d would meet at localhost, which nobody who names a master means.
  if (const Given* port = flags.find("master-port"); port && (!endpoint || is_static(flags))) {
    join.port = parse_count(port->who, port->text, 0, UINT16_MAX);
  }
  if (endpoint == nullptr) endpoint = flags.find("master-addr");
  if (endpoint != nullptr) read_endpoint(*endpoint, join);
  if (const Given* settings = flags.find("rdzv-conf")) {
    read_rendezvous_settings(*settings, join, options.remarks);
  }
  return join;
}

// As under torchrun, rank 0's store takes the place where a static rendezvous was.
void name_master(const TorchrunFlags& flags, const JoinOptions& place, bool is_on_rank_0s_host,
                 Options& options) {
  if (!is_static(flags)) return;
  const bool has_endpoint = flags.has("rdzv-endpoint");
  const bool joins = options.torchrun.join.has_value();
  std::vector<std::string> variables;
  if (is_on_rank_0s_host && (has_endpoint || flags.has("master-addr"))) {
    variables.push_back("MASTER_ADDR=" + place.host);
  }
  if (place.port != 0 && (joins || has_endpoint || flags.has("master-port"))) {
    variables.push_back(fmt::format("MASTER_PORT={}", place.port));
  }
  options.exports.insert(options.exports.begin(), variables.begin(), variables.end());
}

void settle_joining(Translation& t, JoinOptions join) {
  const TorchrunFlags& flags = t.torchrun;
  Options& options = t.options;
  const Given* backend = flags.find("rdzv-backend");
  if (backend != nullptr && backend->text != "static" && backend->text != "c10d") {
    refuse_input("{} {} is not supported; use c10d, with one of the job's nodes as --rdzv-endpoint",
                 backend->who, quote(backend->text));
  }
  if (join.port == 0) refuse_input("several nodes cannot meet at port 0; name a port");
  if (options.programs.size() > 1 || options.programs.front().ranks > 0) {
    refuse_input("with one xrun on each node, give one program and --nproc-per-node, not -np");
  }
  if (const Given* rank = flags.find("node-rank"); rank != nullptr && is_static(flags)) {
    if (join.nodes.least != join.nodes.most) {
      refuse_input("{} needs a fixed --nnodes; for MIN:MAX, add --rdzv-backend c10d", rank->who);
    }
    join.node_rank = parse_count(rank->who, rank->text, 0, join.nodes.most - 1);
  }
  options.start_method = StartMethod::local;
  t.origins["launcher"] = "one xrun on each node";
  options.torchrun.join = std::move(join);
}

}  // namespace

void settle_torchrun_layout(Translation& t, const Environment& environment) {
  const TorchrunFlags& flags = t.torchrun;
  Options& options = t.options;
  TorchrunOptions& torchrun = options.torchrun;
  const Given* count = flags.find("nnodes");
  const NodeRange nodes = count != nullptr ? read_node_range(*count) : NodeRange{};
  const Given* alone = flags.find("standalone");
  if (alone != nullptr && nodes.least > 1) {
    refuse_input("{} runs on one node, but {} is {}", alone->who, count->who, count->text);
  }
  const bool names_hosts = options.host_list || options.hostfile;
  if (alone != nullptr && names_hosts) {
    refuse_input("{} runs on this node, so it does not go with a list of hosts", alone->who);
  }
  if (flags.has("no-ssh") && (count == nullptr || !flags.has("master-addr"))) {
    refuse_input("--no_ssh needs --num_nodes and --master_addr");
  }
  torchrun.ranks_per_node = read_ranks_per_node(flags, options, nodes.least, environment);
  const Given* id = flags.find("rdzv-id");
  if (id != nullptr && alone == nullptr) torchrun.for_ranks.run_id = id->text;

  JoinOptions place = read_meeting_place(flags, options);
  place.nodes = nodes;
  const bool may_meet = (flags.has("rdzv-endpoint") || flags.has("master-addr") ||
                         (flags.has("node-rank") && is_static(flags))) &&
                        (!names_hosts || flags.has("no-ssh"));
  const bool is_alone = alone != nullptr || (nodes.most == 1 && !names_hosts &&
                                             (count != nullptr || !places_ranks_itself(options)));
  if (is_alone) {
    if (const Given* rank = flags.find("node-rank");
        rank && is_static(flags) && rank->text != "0") {
      refuse_input("{} is {}, but the job has one node; give --nnodes", rank->who,
                   quote(rank->text));
    }
    torchrun.stays_here = true;
    // Each of a step's tasks then runs a job of its own, and none needs another step.
    if (detect_scheduler(environment)->is_inside_step(environment) &&
        options.srun_arguments.empty() &&
        t.origins.try_emplace("launcher", "torchrun's flags inside a step").second) {
      options.start_method = StartMethod::local;
    }
  } else if (may_meet && nodes.most > 1) {
    settle_joining(t, place);
    torchrun.stays_here = true;
    // A static rendezvous gives its port to PyTorch, and all of a step's tasks start together.
    torchrun.join->stays_open = nodes.least < nodes.most && !is_static(flags) &&
                                !detect_scheduler(environment)->is_inside_step(environment);
  } else if (count != nullptr) {
    torchrun.nodes = nodes;
    if (nodes.least < nodes.most && options.min_ranks == 0) {
      options.min_ranks =
          nodes.least * std::min(torchrun.ranks_per_node.value_or(1), max_ranks / nodes.least);
    }
    const int each = torchrun.ranks_per_node.value_or(0);
    const bool is_plain =
        options.programs.front().ranks == 0 && options.obstacle_to_growth().empty();
    if (nodes.least < nodes.most && is_plain && options.membership.largest_size == 0)
      options.membership.largest_size = nodes.most * std::min(each, max_ranks / nodes.most);
  }
  if (torchrun.stays_here && !torchrun.ranks_per_node) {
    torchrun.ranks_per_node =
        std::max(options.programs.front().ranks, options.placement.per_node.value_or(1));
  }
  const bool is_master = is_alone && ThisMachine(environment).is({place.host});
  name_master(flags, place, torchrun.join || is_master, options);
}

}  // namespace xrun
