// PMI-1, PMI-2 and PMIx share one port, and a caller's first bytes tell them apart.
#pragma once

#include <cstdint>

#include "agent/frontends/mpi/pmi1.hpp"

namespace xrun {

enum class MpiProtocol : uint8_t { pmi, pmix };

struct Caller {
  MpiProtocol protocol{};
  int rank = 0;
  int version = 1;  // of PMI, or the major one of the rank's libpmix
};

inline constexpr size_t max_introduction_bytes = 4096;

// Such a caller says who it is only after `pmi2_greeting`.
bool awaits_pmi2_greeting(std::string_view bytes);

// Nothing until enough has arrived. Throws ProtocolError for what is none of the protocols.
std::optional<Caller> identify_caller(std::string_view bytes, const std::string& world_name);

}  // namespace xrun
