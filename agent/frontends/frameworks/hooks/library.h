/* libxrun_hooks.so is preloaded into ranks. It removes itself from the environment at once, and
 * adds itself again at each exec of a program that can load it. Any route that it does not know,
 * such as a container's runtime or ssh, therefore gets the user's own environment, and ld.so never
 * complains of a library that it cannot find or use. */
#pragma once

#include <netdb.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "settings.h"

#define EXPORTED __attribute__((visibility("default")))

#define HOOKS_PREFIX HOOKS_VARIABLE "="
#define PRELOAD_PREFIX "LD_PRELOAD="

/* Both are zeros until the library has started. */
extern struct HookSettings hook_settings;
extern char hook_library_path[hook_library_path_bytes];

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
  __typeof__(_exit)* _exit;
};
const struct Hidden* hidden(void);

/* For a process that is about to skip its exit handlers, or to start another program. */
void tell_of_mpi_finalize(void);

/* What follows the prefix in an entry of the environment; null if it has another name. */
static inline char* value_after(char* entry, const char* prefix) {
  for (; *prefix != '\0'; ++entry, ++prefix) {
    if (*entry != *prefix) return NULL;
  }
  return entry;
}
