/* MPICH from 4.2 on tells the launcher of MPI_Finalize only from an exit handler, which _exit and
 * exec skip. The agent would then take the rank for one that deserted its peers, or, if it starts
 * another MPI program, for one that runs two. */
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "library.h"

enum { most_descriptors = 1024 }; /* MPI connects early, so its socket has a low number */

/* Null unless the program is linked with an MPI. A look-up would be unsafe in a signal handler. */
extern int PMPI_Finalized(int* flag) __attribute__((weak, visibility("default")));

static bool leads_to_port(int descriptor, long port) {
  struct sockaddr_in peer = {0};
  socklen_t size = sizeof peer;
  return getpeername(descriptor, (struct sockaddr*)&peer, &size) == 0 &&
         peer.sin_family == AF_INET && peer.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
         ntohs(peer.sin_port) == port;
}

void tell_of_mpi_finalize(void) {
  static int has_finalized;
  if (PMPI_Finalized == NULL || has_finalized) return; /* once is enough */
  PMPI_Finalized(&has_finalized);
  const char* const address = has_finalized ? getenv("PMI_PORT") : NULL;
  const char* const colon = address == NULL ? NULL : strrchr(address, ':');
  if (colon == NULL) return;
  const long port = strtol(colon + 1, NULL, 10);
  static const char request[] = "cmd=finalize\n";
  /* Other MPIs have closed theirs by now. */
  for (int descriptor = 0; descriptor < most_descriptors; ++descriptor) {
    if (leads_to_port(descriptor, port))
      send(descriptor, request, sizeof request - 1, MSG_NOSIGNAL);
  }
}

EXPORTED void _exit(int status) {
  tell_of_mpi_finalize();
  hidden()->_exit(status);
  __builtin_unreachable();
}

EXPORTED void _Exit(int status) { _exit(status); }
