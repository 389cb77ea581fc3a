#include "worker_lib/gpu/routing/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text/text.hpp"
#include "worker_lib/gpu/runtime/nccl_library.hpp"

namespace xrun::worker {
namespace {

std::string describe_route(const AllFacts& facts, const RouteChoice& choice,
                           const std::string& nccl_path) {
  if (choice.route == XRUN_ROUTE_NONE) return "none, for one rank";
  if (choice.route == XRUN_ROUTE_STAGED)
    return "staged through host memory, because " + choice.why_staged;
  return fmt::format("NCCL {} from {}; calls are compared {}",
                     nccl::version_text(facts[0].nccl_version), nccl_path,
                     choice.defers_checks ? "after they are queued" : "first");
}

std::string describe_peers(const AllFacts& facts, int rank, const std::vector<int>& on_node) {
  // In the order of xrun_peer_access.
  constexpr const char* relations[] = {"shared with", "peer access to", "no peer access to",
                                       "cannot see the GPU of"};
  std::vector<int> peers[std::size(relations)];
  for (size_t local = 0; local < on_node.size(); ++local) {
    if (on_node[local] != rank) peers[facts[rank].peer_access.at(local)].push_back(on_node[local]);
  }
  std::string text;
  for (size_t kind = 0; kind < std::size(relations); ++kind) {
    if (peers[kind].empty()) continue;
    text += fmt::format("; {} rank{} {}", relations[kind], peers[kind].size() == 1 ? "" : "s",
                        fold_numbers(job_ranks_of(facts, peers[kind])));
  }
  return text;
}

const char* remedy_for(RankFacts::Binder binder) {
  switch (binder) {
    case RankFacts::Binder::xrun_isolate:
      return "use --gpu-bind shared instead of --gpu-bind isolate";
    case RankFacts::Binder::mig: return "use whole GPUs instead of MIG instances";
    case RankFacts::Binder::slurm:
      return "give srun --gpus-per-node instead of --gpus-per-task, or --gpu-bind=none";
    default:
      return "do not narrow CUDA_VISIBLE_DEVICES for each rank, but use the GPU that xrun_gpu() "
             "names";
  }
}

}  // namespace

std::vector<std::string> report_lines(const AllFacts& facts, const RouteChoice& choice,
                                      const std::string& nccl_path) {
  std::vector<std::string> lines = {"GPU route: " + describe_route(facts, choice, nccl_path)};
  const std::vector<std::vector<int>> nodes = ranks_by_node(facts);
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    const RankFacts& its = facts[rank];
    lines.push_back(fmt::format("{} uses {} at {}{}", name_ranks(facts, {rank}), its.uuid,
                                its.bus_id, describe_peers(facts, rank, nodes[its.node])));
  }
  return lines;
}

std::optional<std::string> warn_of_hidden_peers(const AllFacts& facts) {
  std::vector<int> blind;
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    const std::vector<xrun_peer_access>& access = facts[rank].peer_access;
    if (std::count(access.begin(), access.end(), XRUN_PEER_HIDDEN) > 0) blind.push_back(rank);
  }
  if (blind.empty()) return std::nullopt;
  return fmt::format(
      "{} cannot see the GPUs of the node's other ranks, so NCCL may fail or copy through host "
      "memory; {}",
      name_ranks(facts, blind), remedy_for(facts[blind.front()].binder));
}

}  // namespace xrun::worker
