#include "common/net/resolver.hpp"

#include <netdb.h>

#include <cerrno>

#include "common/error.hpp"

namespace xrun {

Resolution look_up_host(const std::string& name, int family) {
  const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found);
  if (error != 0) return {.problem = error == EAI_SYSTEM ? errno_text(errno) : gai_strerror(error)};
  Resolution result;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    if (const auto address = IpAddress::from(each->ai_addr)) result.addresses.push_back(*address);
  }
  freeaddrinfo(found);
  if (result.addresses.empty()) result.problem = "it has no address";
  return result;
}

}  // namespace xrun
