#include "worker_lib/gpu/routing/route_choice.hpp"

#include <algorithm>
#include <climits>
#include <numeric>

#include "common/text/text.hpp"
#include "worker_lib/core/arguments.hpp"
#include "worker_lib/core/watchdog.hpp"
#include "worker_lib/gpu/runtime/nccl_library.hpp"

namespace xrun::worker {
namespace {

// These decide algorithms, buffer layouts or the steps of NCCL's start-up, on which both ends of a
// connection must agree.
constexpr const char* alike_everywhere[] = {"NCCL_ALGO",
                                            "NCCL_BUFFSIZE",
                                            "NCCL_COLLNET_ENABLE",
                                            "NCCL_COMM_ID",
                                            "NCCL_CROSS_NIC",
                                            "NCCL_IB_DISABLE",
                                            "NCCL_IB_QPS_PER_CONNECTION",
                                            "NCCL_LL128_BUFFSIZE",
                                            "NCCL_LL128_NTHREADS",
                                            "NCCL_LL_BUFFSIZE",
                                            "NCCL_MAX_CTAS",
                                            "NCCL_MAX_NCHANNELS",
                                            "NCCL_MAX_NRINGS",
                                            "NCCL_MIN_CTAS",
                                            "NCCL_MIN_NCHANNELS",
                                            "NCCL_MIN_NRINGS",
                                            "NCCL_MNNVL_ENABLE",
                                            "NCCL_MULTI_RANK_GPU_ENABLE",
                                            "NCCL_NET",
                                            "NCCL_NTHREADS",
                                            "NCCL_NVLS_ENABLE",
                                            "NCCL_PROTO",
                                            "NCCL_RUNTIME_CONNECT",
                                            "NCCL_THREAD_THRESHOLDS"};
// These concern only how the GPUs of one node reach each other.
constexpr const char* alike_on_a_node[] = {"NCCL_CUMEM_ENABLE", "NCCL_CUMEM_HOST_ENABLE",
                                           "NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL",
                                           "NCCL_SHM_DISABLE"};
constexpr const char* host_id_variable = "NCCL_HOSTID";
constexpr const char* segment_variable = "XRUN_OPT_SEGMENT_BYTES";
constexpr int first_nccl_to_share_gpus = 23000;

using Ranks = std::vector<int>;
using Reading = std::function<std::string(const RankFacts&)>;

struct Difference {
  int first_of_minority;
  std::string text;
};

std::optional<Difference> find_difference(const AllFacts& facts, const Ranks& ranks,
                                          std::string_view subject, const Reading& read) {
  std::map<std::string, Ranks> by_value;
  for (const int rank : ranks) by_value[read(facts[rank])].push_back(rank);
  if (by_value.size() <= 1) return std::nullopt;
  std::vector<std::pair<std::string, Ranks>> sides(by_value.begin(), by_value.end());
  std::sort(sides.begin(), sides.end(), [](const auto& a, const auto& b) {
    return a.second.size() != b.second.size() ? a.second.size() > b.second.size()
                                              : a.second < b.second;
  });
  constexpr size_t most_told = 3;
  std::vector<std::string> told;
  for (size_t i = 0; i < std::min(sides.size(), most_told); ++i) {
    told.push_back(fmt::format("{} for {}", sides[i].first, name_ranks(facts, sides[i].second)));
  }
  if (sides.size() > most_told)
    told.push_back("and " + count_of(sides.size() - most_told, "other value"));
  return Difference{sides.back().second.front(), fmt::format("{}: {}", subject, join(told, "; "))};
}

void require_alike(const AllFacts& facts, const Ranks& ranks, std::string_view subject,
                   const Reading& read, Cause origin = Cause::other) {
  if (const auto difference = find_difference(facts, ranks, subject, read)) {
    throw Fault(AbortCause::mismatch, facts[difference->first_of_minority].job_rank,
                "ranks disagree on " + difference->text, origin);
  }
}

void require_setting_alike(const AllFacts& facts, const Ranks& ranks, const char* name,
                           Cause origin = Cause::other) {
  require_alike(
      facts, ranks, name,
      [name](const RankFacts& rank) {
        const std::optional<std::string> value = lookup(rank.settings, name);
        return value ? quote(*value) : "unset";
      },
      origin);
}

std::optional<std::string> explain_missing_nccl(const AllFacts& facts) {
  Ranks without;
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    if (facts[rank].nccl_version == 0) without.push_back(rank);
  }
  if (without.empty()) return std::nullopt;
  return fmt::format(
      "{} cannot use NCCL ({}); install NCCL {} or later with pip (nvidia-nccl-cu{}), or put its "
      "folder in LD_LIBRARY_PATH",
      name_ranks(facts, without), facts[without.front()].nccl_problem,
      nccl::version_text(nccl::oldest_version), facts[without.front()].driver_version / 1000);
}

// NCCL refuses two ranks with one bus id on what it takes for one host. MIG instances have their
// GPU's bus id, and two nodes with one UUID are two names for one machine.
std::optional<std::string> explain_shared_gpu(const AllFacts& facts) {
  if (facts[0].nccl_version >= first_nccl_to_share_gpus &&
      lookup(facts[0].settings, "NCCL_MULTI_RANK_GPU_ENABLE") == "1") {
    return std::nullopt;
  }
  std::map<std::string, Ranks> by_gpu;
  for (int rank = 0; rank < std::ssize(facts); ++rank) {
    const RankFacts& its = facts[rank];
    const std::string host_id = lookup(its.settings, host_id_variable).value_or("");
    by_gpu[fmt::format("{} {} {}", its.node, its.bus_id, host_id)].push_back(rank);
    by_gpu[fmt::format("{} {}", its.uuid, host_id)].push_back(rank);
  }
  for (const auto& [gpu, ranks] : by_gpu) {
    if (ranks.size() == 1) continue;
    return fmt::format(
        "{} share the GPU at {}, which NCCL refuses; give each rank a whole GPU of its own",
        name_ranks(facts, ranks), facts[ranks.front()].bus_id);
  }
  return std::nullopt;
}

std::string driver_text(const RankFacts& rank) {
  return fmt::format("{}.{}", rank.driver_version / 1000, rank.driver_version % 1000 / 10);
}

void agree_on_nccl(const AllFacts& facts, const Ranks& all, RouteChoice& choice) {
  require_alike(
      facts, all, "the version of NCCL",
      [](const RankFacts& rank) { return nccl::version_text(rank.nccl_version); }, Cause::nccl);
  for (const char* name : alike_everywhere) require_setting_alike(facts, all, name, Cause::nccl);
  constexpr std::string_view driver = "the driver's CUDA version";
  for (const Ranks& on_node : ranks_by_node(facts)) {
    for (const char* name : alike_on_a_node)
      require_setting_alike(facts, on_node, name, Cause::nccl);
    // They pass memory handles to each other.
    require_alike(facts, on_node, driver, driver_text, Cause::cuda);
  }
  if (const auto difference = find_difference(facts, all, driver, driver_text)) {
    choice.warnings.emplace_back("nodes differ in " + difference->text, Cause::cuda);
  }
  if (std::any_of(facts.begin(), facts.end(), [](const RankFacts& rank) {
        return lookup(rank.settings, "NCCL_COMM_BLOCKING") == "1";
      })) {
    choice.warnings.emplace_back(
        "with NCCL_COMM_BLOCKING=1, NCCL's start has no deadline; unset it", Cause::nccl);
  }
}

}  // namespace

Environment settings_to_share(const Environment& environment, const Environment& nccl_settings) {
  Environment shared;
  const auto share = [&](const char* name) {
    if (const auto value = lookup(nccl_settings, name)) shared[name] = *value;
  };
  for (const char* name : alike_everywhere) share(name);
  for (const char* name : alike_on_a_node) share(name);
  for (const char* name : {host_id_variable, "NCCL_COMM_BLOCKING"}) share(name);
  if (const auto segment = lookup(environment, segment_variable))
    shared[segment_variable] = *segment;

  // The first choice is the default.
  const auto choose = [&](const char* name, const std::vector<std::string>& choices) {
    const std::string given = lookup(environment, name).value_or("");
    const std::string value = given.empty() ? choices.front() : to_lower(trim(given));
    if (std::find(choices.begin(), choices.end(), value) == choices.end()) {
      refuse("{} takes one of {}, not {}", name, join(choices, ", "), quote(given));
    }
    shared[name] = value;
  };
  choose(require_route_variable, {"any", "nccl", "staged"});
  choose(check_calls_variable, {"first", "deferred"});
  return shared;
}

RouteChoice choose_route(const AllFacts& facts, Traffic traffic) {
  if (facts.size() == 1) return {};
  Ranks all(facts.size());
  std::iota(all.begin(), all.end(), 0);
  require_alike(facts, all, "the version of libxrun", &RankFacts::release);
  require_setting_alike(facts, all, require_route_variable);
  require_setting_alike(facts, all, check_calls_variable);

  const std::optional<std::string> required = lookup(facts[0].settings, require_route_variable);
  if (required == "staged") {
    return {.route = XRUN_ROUTE_STAGED,
            .why_staged = fmt::format("{} says so", require_route_variable)};
  }
  std::optional<std::string> obstacle = explain_missing_nccl(facts);
  if (!obstacle) obstacle = explain_shared_gpu(facts);
  if (obstacle && required == "nccl") {
    throw Fault(AbortCause::system, facts[0].job_rank,
                fmt::format("{} is nccl, but {}", require_route_variable, *obstacle), Cause::nccl);
  }
  if (!obstacle && traffic == Traffic::messages && required != "nccl") {
    obstacle = fmt::format("messages use NCCL only with {}=nccl", require_route_variable);
  }
  if (obstacle) {
    return {.route = XRUN_ROUTE_STAGED,
            .why_staged = *obstacle,
            .warnings = {Diagnostic(
                "GPU data is staged through host memory, which is slow, because " + *obstacle,
                Cause::staged_route)}};
  }
  RouteChoice choice{
      .route = XRUN_ROUTE_NCCL,
      .defers_checks = lookup(facts[0].settings, check_calls_variable) == "deferred"};
  // As on the host, rank 0's segment counts, and a piece has four segments' worth.
  const std::string segment = lookup(facts[0].settings, segment_variable).value_or("");
  if (const std::optional<int> bytes = parse_int(segment, 1, INT_MAX)) choice.piece_floats = *bytes;
  agree_on_nccl(facts, all, choice);
  return choice;
}

}  // namespace xrun::worker
