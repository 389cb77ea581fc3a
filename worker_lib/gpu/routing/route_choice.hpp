// Which way GPU data travels, as a pure function of what the ranks know.
#pragma once

#include "common/error.hpp"
#include "worker_lib/gpu/routing/rank_facts.hpp"

namespace xrun::worker {

inline constexpr const char* require_route_variable = "XRUN_OPT_REQUIRE_ROUTE";
inline constexpr const char* check_calls_variable = "XRUN_OPT_CHECK_CALLS";

// Messages are carried by threads of their own, and NVIDIA warns that NCCL may hang if several
// threads use one GPU.
enum class Traffic { collectives, messages };

struct RouteChoice {
  xrun_route route = XRUN_ROUTE_NONE;
  bool defers_checks = false;
  size_t piece_floats = 16 << 20;  // of an f16 average through NCCL
  std::string why_staged;
  std::vector<Diagnostic> warnings;
};

// For RankFacts::settings. Throws std::invalid_argument for a bad value of one of xrun's own.
Environment settings_to_share(const Environment& environment, const Environment& nccl_settings);

// Every rank gives the same facts and so gets the same answer. Throws a Fault if ranks differ in
// something that matters, or the route that the user requires cannot be had.
RouteChoice choose_route(const AllFacts& facts, Traffic traffic = Traffic::collectives);

}  // namespace xrun::worker
