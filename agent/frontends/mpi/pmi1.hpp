// PMI-1.1, which MPICH and its relatives speak: a line of key=value words for each request.
#pragma once

#include <functional>

#include "rendezvous/store/fenced_store.hpp"

namespace xrun {

inline constexpr size_t max_pmi1_line_bytes = 4096;
inline constexpr size_t max_pmi1_unfenced_bytes = size_t{16} << 20;

// A view of one line.
class Pmi1Request {
 public:
  explicit Pmi1Request(std::string_view line) : line_(line) {}
  // Empty if it is missing. A value or a message runs to the end of the line.
  std::string_view field(std::string_view name) const;

 private:
  std::string_view line_;
};

// Intel MPI needs every round of the map written out. MPICH repeats a list that is too short.
bool pmi1_mapping_fits_in_full(const std::vector<RankMap::Block>& blocks);

// PMI_process_mapping: in full, or else one round of a regular map, or else nothing.
std::string pmi1_process_mapping(const RankMap& map);

// MPICH sends `finalize` from an exit handler, which _exit and exec skip. What shows of
// MPI_Finalize itself is a barrier for which no rank put anything. This tells it from the others.
class FinalizeBarrier {
 public:
  // Takes what all ranks put for each barrier in turn.
  void passed(const Entries& entries);
  bool is_latest() const { return is_latest_; }

 private:
  bool broadcast_ = false;
  bool is_latest_ = false;
};

// One rank's conversation. It is fed bytes and owns no socket.
class Pmi1Session {
 public:
  struct Identity {
    int rank = 0;
    int size = 0;
    int program = 0;
    std::string store_name;
  };

  struct Effects {
    std::function<void(const std::string&)> reply;
    std::function<void(Entries)> enter_barrier;
    std::function<void(int code)> abort;
    std::function<void()> spawn;
    std::function<void()> finalize;
  };

  // The store is shared by the node's ranks, and must outlive the session.
  Pmi1Session(Identity identity, FencedStore& store, Effects effects);

  // Throws ProtocolError.
  void feed(std::string_view bytes);
  // A session begins in a barrier, so nothing is answered before the first call.
  void leave_barrier();
  // Its library puts off `finalize`, and it has said nothing since a barrier.
  bool may_have_finalized() const { return finalizes_at_exit_ && left_barrier_; }

 private:
  void serve_waiting_lines();
  void serve(const Pmi1Request& request);
  void put(std::string_view key, std::string_view value);
  std::string get(std::string_view key) const;

  Identity identity_;
  FencedStore& store_;
  Effects effects_;
  std::string input_;
  size_t unfenced_bytes_ = 0;
  bool begun_ = false;
  bool listening_ = false;
  bool left_barrier_ = false;
  bool finalizes_at_exit_ = false;
};

}  // namespace xrun
