/* Forked ranks reach init_process_group together, often just before rank 0 listens. PyTorch would
 * then sleep for up to a second, so its first connection to MASTER_PORT is retried sooner. */
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { most_milliseconds = 2000 };

static __typeof__(connect)* next_connect;

/* dlsym takes the loader's lock, which is unsafe later on. */
__attribute__((constructor)) static void find_next_connect(void) {
  next_connect = dlsym(RTLD_NEXT, "connect");
}

/* The port is in the same place in both families. */
static bool is_for_store(const struct sockaddr_in* address, const void* caller) {
  if (address->sin_family != AF_INET && address->sin_family != AF_INET6) return false;
  const char* const port = getenv("MASTER_PORT");
  Dl_info object;
  return port != NULL && ntohs(address->sin_port) == strtol(port, NULL, 10) &&
         dladdr(caller, &object) != 0 && strstr(object.dli_fname, "libtorch") != NULL;
}

int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size) {
  static bool has_retried;
  if (next_connect == NULL) find_next_connect();
  int result = next_connect(descriptor, address, size);
  if (result == 0 || errno != EINPROGRESS || has_retried) return result;
  has_retried = is_for_store(address.__sockaddr_in__, __builtin_return_address(0));
  errno = EINPROGRESS;
  for (int waited = 0; has_retried && waited < most_milliseconds;) {
    struct pollfd event = {descriptor, POLLOUT, 0};
    const bool has_failed = poll(&event, 1, most_milliseconds) > 0 && (event.revents & POLLERR);
    errno = EINPROGRESS;
    if (!has_failed) break;
    /* This takes the error, and makes the socket fit for another try. */
    result = next_connect(descriptor, address, size);
    if (result == 0 || errno != ECONNREFUSED) break;
    const int pause = 2 + waited / 8;
    poll(NULL, 0, pause);
    waited += pause;
    result = next_connect(descriptor, address, size);
    if (result == 0 || errno != EINPROGRESS) break;
  }
  return result;
}
