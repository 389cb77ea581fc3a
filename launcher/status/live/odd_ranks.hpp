// Which ranks stand out from the rest, and why.
#pragma once

#include <vector>

#include "launcher/status/rank_figures.hpp"
#include "rendezvous/status/status_messages.hpp"

namespace xrun {

struct RankReading {
  RankPhase phase = RankPhase::starting;  // a rank in a fence counts as joined
  // What needs no comparison with other ranks: up to `awaited`, or none.
  Oddity plain_oddity = Oddity::none;
  int program = 0;  // only ranks of one program are compared
  Figures figures;
};

RankReading read_rank(const RankStatus& rank, bool is_awaited);

struct OddRank {
  Oddity oddity = Oddity::none;
  bool is_in_doubt = false;  // the last reading said otherwise
};

// By rank. `before` is the last answer, or empty. So that noise moves no row, a comparison must
// hold twice running, and a rank that is odd stays so until it is well back among the others.
std::vector<OddRank> find_odd_ranks(const std::vector<RankReading>& ranks,
                                    std::vector<OddRank> before);

// Of those that are known; of two in the middle, the higher.
using Figure = std::optional<double> Figures::*;
std::optional<double> median_of(const std::vector<const Figures*>& ranks, Figure figure);

}  // namespace xrun
