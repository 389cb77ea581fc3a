#pragma once

#include <memory>

#include "common/os/environment.hpp"
#include "rendezvous/client/rendezvous.hpp"

namespace xrun::worker {

// A rank's place among ranks that are grouped into nodes.
struct Place {
  Place() = default;
  Place(RankMap all, int own_rank);

  RankMap map{std::vector<int>{0}};
  int rank = 0;
  int node = 0;
  int local_rank = 0;

  int size() const { return map.size(); }
  int nodes() const { return map.nodes(); }
  int local_size() const { return map.local_size(node); }
  // The rank that speaks for a node on the network.
  int leader_of(int some_node) const { return map.ranks_on(some_node)[0]; }
};

// Who this rank is, and its line to the others.
struct World : Place {
  std::unique_ptr<Rendezvous> rendezvous;  // null in a world of one without xrun
  int gpu = -1;
  std::vector<int> gpus;  // the rank's own; empty where the program is free to use any

  // "rank 2 on node2"
  std::string name_of(int some_rank) const;
};

// Joins the other ranks through the xrun-rendezvous that is named, or else xrun's agent, or else
// PMIx. With none this is a world of one, unless another launcher says otherwise. `call` is the
// function of libxrun that waits, a literal.
World find_world(const Environment& environment, std::string_view call = "xrun_init");

}  // namespace xrun::worker
