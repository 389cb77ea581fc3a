/* Horovod's Gloo collectives and JAX's listen wherever the host's own name points, whatever
 * interface they are given. */
#pragma once

#include <limits.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The address to resolve in place of `name`; null unless the caller wants that of this host. */
static inline const char* proved_address_for(const char* name, const struct addrinfo* hints) {
  char own[HOST_NAME_MAX + 1] = "";
  const bool wants_a_name = hints != NULL && (hints->ai_flags & AI_CANONNAME) != 0;
  const bool is_own =
      name != NULL && gethostname(own, HOST_NAME_MAX) == 0 && strcmp(name, own) == 0;
  return is_own && !wants_a_name ? getenv("XRUN_ADDR") : NULL;
}
