#pragma once

#include <string>
#include <vector>

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

// Sent before the RankEnded of a rank that failed.
struct ExitDetails {
  static constexpr MessageType type = MessageType::exit_details;
  int rank = 0;
  std::string memory_evidence;  // that it was killed for lack of memory
  std::vector<std::string> last_errors;

  static auto fields(auto& m) { return std::tie(m.rank, m.memory_evidence, m.last_errors); }
};

}  // namespace xrun
