// What the ranks' stdout and stderr are, which follows from what xrun's own are.
#pragma once

#include <optional>

#include "common/rank_set.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

struct WindowSize {
  int rows = 0;
  int columns = 0;

  bool operator==(const WindowSize&) const = default;
  static auto fields(auto& m) { return std::tie(m.rows, m.columns); }
};

struct StreamSetup {
  // The two are one pipe or terminal, which keeps their order.
  bool are_one = false;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  WindowSize window;
  std::optional<RankSet> shown_ranks;  // nothing: all
  bool drops_hidden_output = false;    // no file takes it, so it stays on its node

  bool hides(int rank) const { return shown_ranks && !shown_ranks->contains(rank); }
  static auto fields(auto& m) {
    return std::tie(m.are_one, m.out_is_terminal, m.err_is_terminal, m.window, m.shown_ranks,
                    m.drops_hidden_output);
  }
};

}  // namespace xrun
