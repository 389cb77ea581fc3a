/* libxrun_own_name.so resolves the host's own name to the proved address, wherever it points. It
 * stays in LD_PRELOAD, and so also reaches a container that can see it. */
#include <dlfcn.h>

#include "proved_address.h"

int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints,
                struct addrinfo** result) {
  __typeof__(getaddrinfo)* const resolve = dlsym(RTLD_NEXT, "getaddrinfo");
  const char* const proved = proved_address_for(name, hints);
  if (proved != NULL && resolve(proved, service, hints, result) == 0) return 0;
  return resolve(name, service, hints, result);
}
