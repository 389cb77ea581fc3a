#pragma once

#include <map>
#include <string>
#include <vector>

#include "rendezvous/protocol/wire.hpp"

namespace xrun {

struct LastWords {
  std::vector<std::string> errors;  // stderr's, or both streams' if they are one
  std::vector<std::string> output;  // stdout's, only of a hidden rank
  std::string gist;                 // a traceback's exception, or else the last line

  bool empty() const { return errors.empty() && output.empty(); }
  static auto fields(auto& m) { return std::tie(m.errors, m.output, m.gist); }
};

// Sent before the RankEnded of a rank that failed or is hidden.
struct ExitDetails {
  static constexpr MessageType type = MessageType::exit_details;
  int rank = 0;
  std::string memory_evidence;  // that it was killed for lack of memory
  LastWords words;
  int status = 0;  // as a shell gives it
  bool has_traceback = false;
  // A hash of the traceback, or else of all the words, without addresses and most numbers.
  uint64_t likeness = 0;

  static auto fields(auto& m) {
    return std::tie(m.rank, m.memory_evidence, m.words, m.status, m.has_traceback, m.likeness);
  }
};

// Bounds the last words that one attempt sends up a link, and that the root keeps.
class LastWordsFilter {
 public:
  static constexpr int most_alike = 4;
  static constexpr size_t most_bytes = 4 << 20;

  // Takes the words out if there have been enough. Returns whether what is left is of any use.
  bool thin_out(ExitDetails& details);

 private:
  std::map<std::pair<uint64_t, int>, int> counts_;  // by likeness and status
  // Apart, so that ranks that end well leave room for one that fails after them.
  size_t bytes_of_failures_ = 0;
  size_t bytes_of_others_ = 0;
};

}  // namespace xrun
