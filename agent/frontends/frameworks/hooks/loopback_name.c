/* Where the host's own name means loopback, libxrun_hooks.so gives the proved address instead. */
#include <netinet/in.h>

#include "library.h"
#include "proved_address.h"

static bool is_loopback(const struct addrinfo* entry) {
  if (entry->ai_family == AF_INET) {
    const struct sockaddr_in* const v4 = (const struct sockaddr_in*)entry->ai_addr;
    return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return entry->ai_family == AF_INET6 &&
         IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6*)entry->ai_addr)->sin6_addr);
}

EXPORTED int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints,
                         struct addrinfo** result) {
  __typeof__(getaddrinfo)* const resolve = hidden()->getaddrinfo;
  const int status = resolve(name, service, hints, result);
  if (status != 0 || !hook_settings.mend_own_name || !is_loopback(*result)) return status;
  const char* const proved = proved_address_for(name, hints);
  struct addrinfo* mended = NULL;
  if (proved != NULL && resolve(proved, service, hints, &mended) == 0) {
    freeaddrinfo(*result);
    *result = mended;
  }
  return 0;
}
