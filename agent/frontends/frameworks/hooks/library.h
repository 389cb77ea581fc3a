/* libxrun_hooks.so is preloaded into ranks. It removes itself from the environment at once, and
 * adds itself again at each exec of a program that can load it. Any route that it does not know,
 * such as a container's runtime or ssh, therefore gets the user's own environment, and ld.so never
 * complains of a library that it cannot find or use. */
#pragma once

#include <netdb.h>
#include <netinet/in.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "settings.h"

#define EXPORTED __attribute__((visibility("default")))

#define HOOKS_PREFIX HOOKS_VARIABLE "="
#define PRELOAD_PREFIX "LD_PRELOAD="
#define PYTHON_PATH_PREFIX "PYTHONPATH="

enum { hook_folder_bytes = 1024, most_python_path_bytes = 1 << 14 };

/* All are zeros until the library has started. */
extern struct HookSettings hook_settings;
extern char hook_library_path[hook_library_path_bytes];
extern char hook_folder[hook_folder_bytes]; /* where that library is, with a slash at the end */

/* The definitions that ours hide. They are looked up as the program starts, because dlsym takes the
 * loader's lock: that is unsafe after a fork, in a signal handler, and while a constructor waits.
 */
struct Hidden {
  __typeof__(execve)* execve;
  __typeof__(execvpe)* execvpe;
  __typeof__(posix_spawn)* posix_spawn;
  __typeof__(posix_spawnp)* posix_spawnp;
  __typeof__(system)* system;
  __typeof__(getaddrinfo)* getaddrinfo;
  __typeof__(connect)* connect;
  __typeof__(_exit)* _exit;
};
const struct Hidden* hidden(void);

/* For a process that is about to skip its exit handlers, or to start another program. */
void tell_of_mpi_finalize(void);
/* Whether xrun serves MPI there. */
bool is_mpi_port(const struct sockaddr_in* address);

bool is_interactive_gdb(char** argv);
void take_terminal_for_gdb(void);

/* These take the environment's entry for PYTHONPATH, which for the last two may be null. */
/* Takes our folder out of it, unless the program needs it. True if the whole entry must go instead.
 */
bool hide_python_folder(char* entry);
/* The room for an entry that has our folder first; 0 if this one is to stay. */
size_t python_path_bytes(char* entry);
void write_python_path(char* entry, char* result);

/* What follows the prefix in an entry of the environment; null if it has another name. */
static inline char* value_after(char* entry, const char* prefix) {
  for (; *prefix != '\0'; ++entry, ++prefix) {
    if (*entry != *prefix) return NULL;
  }
  return entry;
}
