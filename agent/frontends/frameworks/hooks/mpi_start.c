/* Every MPI that xrun serves connects to the port in PMI_PORT as it starts. That is when we load
 * libxrun_watch.so, so that other programs pay nothing for it. */
#include <dlfcn.h>
#include <errno.h>

#include "library.h"

bool is_mpi_port(const struct sockaddr_in* address) {
  if (address->sin_family != AF_INET || address->sin_addr.s_addr != htonl(INADDR_LOOPBACK)) {
    return false;
  }
  const char* const ours = getenv("PMI_PORT");
  const char* const colon = ours == NULL ? NULL : strrchr(ours, ':');
  return colon != NULL && ntohs(address->sin_port) == strtol(colon + 1, NULL, 10);
}

static void load_mpi_watch(void) {
  const char* const size = getenv("XRUN_SIZE");
  char path[hook_folder_bytes + sizeof "libxrun_watch.so"];
  if (size == NULL || strcmp(size, "1") == 0 || hook_folder[0] == '\0') return;
  stpcpy(stpcpy(path, hook_folder), "libxrun_watch.so");
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void (*const start)(void) = library == NULL ? NULL : dlsym(library, "xrun_watch_mpi");
  if (start != NULL) start();
  dlerror();
}

EXPORTED int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size) {
  static bool has_seen_mpi;
  const int result = hidden()->connect(descriptor, address, size);
  const int error = errno;
  /* Only now is it certain that the address can be read. */
  if ((result == 0 || error == EINPROGRESS) && size >= sizeof(struct sockaddr_in) &&
      is_mpi_port(address.__sockaddr_in__) &&
      !__atomic_exchange_n(&has_seen_mpi, true, __ATOMIC_RELAXED)) {
    load_mpi_watch();
  }
  errno = error;
  return result;
}
