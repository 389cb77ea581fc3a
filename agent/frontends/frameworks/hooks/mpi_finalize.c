/* MPICH from 4.2 on tells the launcher of MPI_Finalize only from an exit handler, which _exit and
 * exec skip. The agent would then take the rank for one that deserted its peers, or, if it starts
 * another MPI program, for one that runs two. */
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "library.h"

enum { most_descriptors = 1024 }; /* MPI connects early, so its socket has a low number */

/* Null unless the program is linked with an MPI. A look-up would be unsafe in a signal handler. */
extern int PMPI_Finalized(int* flag) __attribute__((weak, visibility("default")));

static bool leads_to_mpi_port(int descriptor) {
  struct sockaddr_in peer = {0};
  socklen_t size = sizeof peer;
  return getpeername(descriptor, (struct sockaddr*)&peer, &size) == 0 && is_mpi_port(&peer);
}

void tell_of_mpi_finalize(void) {
  static int has_finalized;
  if (PMPI_Finalized == NULL || has_finalized) return; /* once is enough */
  PMPI_Finalized(&has_finalized);
  if (!has_finalized) return;
  static const char request[] = "cmd=finalize\n";
  /* Other MPIs have closed theirs by now. */
  for (int descriptor = 0; descriptor < most_descriptors; ++descriptor) {
    if (leads_to_mpi_port(descriptor)) send(descriptor, request, sizeof request - 1, MSG_NOSIGNAL);
  }
}

EXPORTED void _exit(int status) {
  tell_of_mpi_finalize();
  hidden()->_exit(status);
  __builtin_unreachable();
}

EXPORTED void _Exit(int status) { _exit(status); }
