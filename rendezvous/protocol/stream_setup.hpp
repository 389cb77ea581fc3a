// What the ranks' stdout and stderr are, which follows from what xrun's own are.
#pragma once

#include <optional>

#include "common/os/window_size.hpp"
#include "common/rank_set.hpp"
#include "rendezvous/protocol/wire.hpp"

namespace xrun {

struct StreamSetup {
  // The two are one pipe or terminal, which keeps their order. All of it then counts as stdout.
  bool are_one = false;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  WindowSize window;
  int prefix_columns = 0;              // by which that is narrower than xrun's own
  std::optional<RankSet> shown_ranks;  // nothing: all
  bool drops_hidden_output = false;    // no file takes it, so it stays on its node
  // The local ranks whose stream torchrun's flags keep off the console.
  RankSet hidden_out;
  RankSet hidden_err;

  bool hides(int rank) const { return shown_ranks && !shown_ranks->contains(rank); }
  bool has_terminal() const { return out_is_terminal || err_is_terminal; }
  static auto fields(auto& m) {
    return std::tie(m.are_one, m.out_is_terminal, m.err_is_terminal, m.window, m.prefix_columns,
                    m.shown_ranks, m.drops_hidden_output, m.hidden_out, m.hidden_err);
  }
};

// The ranks' terminals have this size from now on, in later attempts too.
struct Resize {
  static constexpr MessageType type = MessageType::resize;
  WindowSize window;

  static auto fields(auto& m) { return std::tie(m.window); }
};

}  // namespace xrun
