#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "rendezvous/protocol/mpi_messages.hpp"

namespace xrun {

// PMI-1's one request of many lines. Each command is "mcmd=spawn", a line for each key=value, and
// "endcmd".
class Pmi1SpawnReader {
 public:
  static constexpr size_t max_line_bytes = size_t{129} << 10;  // Linux's longest argument fits
  static constexpr size_t max_bytes = size_t{16} << 20;

  // Takes the lines after the first, and gives the request with its last. Throws ProtocolError.
  std::optional<SpawnRequest> read(std::string_view line);

 private:
  void finish_command();
  const std::string& field(const std::string& name) const;
  int count(const std::string& name) const;

  SpawnRequest request_;
  Entries fields_;  // of the present command
  std::string* last_value_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace xrun
