// PMI-1.1, which MPICH and its relatives speak: a line of key=value words for each request.
#pragma once

#include <functional>

#include "agent/frontends/mpi/pmi1_spawn.hpp"
#include "agent/frontends/mpi/pmi_session.hpp"

namespace xrun {

inline constexpr size_t max_pmi1_line_bytes = 4096;

// A view of one line.
class Pmi1Request {
 public:
  explicit Pmi1Request(std::string_view line) : line_(line) {}
  // Empty if it is missing. A value or a message runs to the end of the line.
  std::string_view field(std::string_view name) const;
  // Of a request about a name. MPICH sends them as they are, with any spaces.
  std::pair<std::string_view, std::string_view> service_and_port() const;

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

class Pmi1Session : public PmiSession {
 public:
  using PmiSession::PmiSession;

 private:
  size_t serve_next(std::string_view input) override;
  size_t longest_request() const override;
  void confirm_barrier() override { reply("barrier_out"); }

  void serve(const Pmi1Request& request);
  void serve_name(NameRequest::Operation operation, const Pmi1Request& request);
  void read_spawn(std::string_view line);
  std::string get(std::string_view key) const;
  void reply(const std::string& text) const { effects_.reply("cmd=" + text + "\n"); }

  std::optional<Pmi1SpawnReader> spawn_;
};

}  // namespace xrun
