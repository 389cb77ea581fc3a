// PMI-1 and PMIx share one port, and a caller's first bytes tell them apart.
#pragma once

#include <cstdint>

#include "agent/frontends/mpi/pmi1.hpp"

namespace xrun {

enum class MpiProtocol : uint8_t { pmi1, pmix };

struct Caller {
  MpiProtocol protocol{};
  int rank = 0;
};

inline constexpr size_t max_introduction_bytes = 4096;

// Nothing until enough has arrived. Throws ProtocolError for what is neither protocol.
std::optional<Caller> identify_caller(std::string_view bytes, const std::string& world_name);

}  // namespace xrun
