#include "agent/frontends/mpi/caller.hpp"

#include <climits>

#include "common/text/text.hpp"

namespace xrun {

std::optional<Caller> identify_caller(std::string_view bytes, const std::string& world_name) {
  const std::string_view start = bytes.substr(0, max_introduction_bytes);
  if (start.starts_with("cmd=")) {
    if (const size_t end = start.find('\n'); end != std::string_view::npos) {
      const Pmi1Request request(start.substr(0, end));
      const std::optional<int> rank = parse_int(request.field("pmiid"), 0, INT_MAX);
      if (request.field("cmd") != "initack" || !rank) throw ProtocolError("PMI_ID was not sent");
      return Caller{MpiProtocol::pmi1, *rank};
    }
  } else if (const size_t name = start.find(world_name + '\0'); name != std::string_view::npos) {
    // Every version of PMIx's handshake has the namespace, and then the rank in network order.
    const std::string_view digits = start.substr(name + world_name.size() + 1, 4);
    uint32_t rank = 0;
    for (const char digit : digits) rank = rank << 8 | static_cast<uint8_t>(digit);
    if (digits.size() == 4) return Caller{MpiProtocol::pmix, static_cast<int>(rank)};
  }
  if (bytes.size() >= max_introduction_bytes) throw ProtocolError("it is neither PMI-1 nor PMIx");
  return std::nullopt;
}

}  // namespace xrun
