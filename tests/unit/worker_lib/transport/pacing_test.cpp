#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "unit/catch.hpp"
#include "worker_lib/transport/switchboard.hpp"

namespace {

// Nothing, if this user may not choose `name`.
std::optional<std::string> congestion_control_after(std::string_view name) {
  const xrun::Fd connection(socket(AF_INET, SOCK_STREAM, 0));
  if (setsockopt(connection.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size()) != 0) {
    return std::nullopt;
  }
  xrun::worker::avoid_pacing(connection.get());
  char chosen[32] = {};
  socklen_t size = sizeof chosen - 1;
  getsockopt(connection.get(), IPPROTO_TCP, TCP_CONGESTION, chosen, &size);
  return chosen;
}

}  // namespace

TEST_CASE("connections between nodes leave BBR and keep any other congestion control") {
  CHECK(congestion_control_after("reno") == "reno");
  if (const auto chosen = congestion_control_after("bbr")) {
    CHECK((chosen == "cubic" || chosen == "reno"));
  } else {
    WARN("BBR is not offered here, so its replacement is not tested");
  }
}
