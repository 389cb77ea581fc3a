#include "agent/frontends/mpi/caller.hpp"

#include <climits>

#include "agent/frontends/mpi/pmi2.hpp"
#include "common/text/text.hpp"

namespace xrun {

bool awaits_pmi2_greeting(std::string_view bytes) {
  const size_t end = bytes.find('\n');
  const Pmi1Request request(bytes.substr(0, end));
  return end != std::string_view::npos && request.field("cmd") == "init" &&
         request.field("pmi_version") == "2";
}

std::optional<Caller> identify_caller(std::string_view bytes, const std::string& world_name) {
  const std::string_view start = bytes.substr(0, max_introduction_bytes);
  if (awaits_pmi2_greeting(start)) {
    if (const auto request = Pmi2Message::read(start.substr(start.find('\n') + 1))) {
      const std::string_view id = request->field("srcid");
      const auto rank = parse_int(id.empty() ? request->field("pmirank") : id, 0, INT_MAX);
      if (!rank) throw ProtocolError("a PMI-2 caller did not send PMI_ID");
      return Caller{MpiProtocol::pmi, *rank, 2};
    }
  } else if (start.starts_with("cmd=")) {
    if (const size_t end = start.find('\n'); end != std::string_view::npos) {
      const Pmi1Request request(start.substr(0, end));
      const std::optional<int> rank = parse_int(request.field("pmiid"), 0, INT_MAX);
      if (request.field("cmd") != "initack" || !rank) throw ProtocolError("PMI_ID was not sent");
      return Caller{MpiProtocol::pmi, *rank};
    }
  } else if (const size_t name = start.find(world_name + '\0'); name != std::string_view::npos) {
    // Every version of PMIx's handshake has the namespace, and then the rank in network order.
    const std::string_view digits = start.substr(name + world_name.size() + 1, 4);
    uint32_t rank = 0;
    for (const char digit : digits) rank = rank << 8 | static_cast<uint8_t>(digit);
    if (digits.size() == 4) {
      // The library's version follows, in the same write.
      const std::string_view version = start.substr(name + world_name.size() + 5);
      return Caller{MpiProtocol::pmix, static_cast<int>(rank),
                    parse_int(version.substr(0, version.find('.')), 0, INT_MAX).value_or(0)};
    }
  }
  if (bytes.size() >= max_introduction_bytes) throw ProtocolError("it is neither PMI nor PMIx");
  return std::nullopt;
}

}  // namespace xrun
