// Whose output reaches the console.
#pragma once

#include "launcher/plan/options.hpp"

namespace xrun {

// "0,4-7" or "none"; "all" gives nothing. `who` is the subject of an error.
std::optional<RankSet> parse_shown_ranks(std::string_view who, std::string_view text);
// Empty for all.
std::string describe_shown_ranks(const std::optional<RankSet>& shown);

// Throws for a rank that a job of that size has not, and will not get by growing.
void check_shown_ranks(const Options& options, int ranks);

// For one attempt or spawned world, by --show-ranks and torchrun's --local-ranks-filter.
void choose_shown_ranks(const Options& options, const RankMap& ranks, Launch& launch);

}  // namespace xrun
