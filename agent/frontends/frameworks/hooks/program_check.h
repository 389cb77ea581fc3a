/* Whether a program can load libxrun_hooks.so. Safe between fork and exec. */
#pragma once

#include "settings.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ProgramCheck {
  /* It, or a script's interpreter, is loaded by the given ld.so. That rules out static and 32-bit
   * programs, musl, and the older glibc of a container. */
  bool takes_hooks;
  /* The AddressSanitizer library that it links, which insists on being loaded first; or empty. */
  char sanitizer[64];
};

/* A name with no slash is looked up in `search_path`, unless that is null. Relative paths start at
 * the descriptor `directory`. */
struct ProgramCheck check_program(int directory, const char* name, const char* search_path,
                                  struct FileId loader);

#ifdef __cplusplus
}
#endif
