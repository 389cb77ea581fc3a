#pragma once

#include "rendezvous/protocol/store_messages.hpp"

namespace xrun {

// Keys that other ranks can read only after a fence, as one node or one rank holds them.
class FencedStore {
 public:
  void put(int rank, std::string key, std::string value);
  // What the rank has put since its last fence, which it brings to the next.
  Entries take_unfenced(int rank);
  // Adds what a fence has released, at a cost that does not grow with earlier fences.
  void merge(Entries released);
  // A rank sees its own puts at once.
  std::optional<std::string> get(int rank, std::string_view key) const;

 private:
  std::map<int, Entries> unfenced_;
  Entries fenced_;
};

}  // namespace xrun
