#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

// What MPI_Publish_name publishes. Open MPI's ranks also find each other through it when they
// connect: several may then offer a value under one name, and each lookup takes the oldest.
class NameTable {
 public:
  static constexpr size_t capacity = size_t{64} << 20;
  using Reply = std::function<void(MpiReply)>;

  explicit NameTable(Reply reply) : reply_(std::move(reply)) {}

  // Returns a number for a lookup that has to wait.
  std::optional<uint64_t> apply(NameRequest request);
  bool is_waiting(uint64_t lookup) const { return waiting_.contains(lookup); }
  void time_out(uint64_t lookup);

 private:
  void publish(NameRequest request);
  // False if there is no such name.
  bool answer(const NameRequest& lookup);
  void erase(std::multimap<std::string, NameRequest>::iterator entry);

  Reply reply_;
  std::multimap<std::string, NameRequest> published_;
  std::map<uint64_t, NameRequest> waiting_;
  uint64_t last_lookup_ = 0;
  size_t used_ = 0;
};

}  // namespace xrun
