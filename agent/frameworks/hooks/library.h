/* libxrun_hooks.so is preloaded into ranks. It removes itself from the environment at once, and
 * adds itself again at each exec of a program that can load it. Any route that it does not know,
 * such as a container's runtime or ssh, therefore gets the user's own environment, and ld.so never
 * complains of a library that it cannot find or use. */
#pragma once

#include <dlfcn.h>
#include <string.h>

#include "settings.h"

#define EXPORTED __attribute__((visibility("default")))
/* The definition that ours hides. */
#define NEXT(function) ((__typeof__(function)*)dlsym(RTLD_NEXT, #function))

#define HOOKS_PREFIX HOOKS_VARIABLE "="
#define PRELOAD_PREFIX "LD_PRELOAD="

/* Both are zeros until the library has started. */
extern struct HookSettings hook_settings;
extern char hook_library_path[hook_library_path_bytes];

/* These look up what is needed later, since dlsym is unsafe in a signal handler or after a fork. */
void prepare_for_exec(void);
void prepare_for_exit(void);

/* For a process that is about to skip its exit handlers. */
void tell_of_mpi_finalize(void);

/* What follows the prefix in an entry of the environment; null if it has another name. */
static inline char* value_after(char* entry, const char* prefix) {
  for (; *prefix != '\0'; ++entry, ++prefix) {
    if (*entry != *prefix) return NULL;
  }
  return entry;
}
