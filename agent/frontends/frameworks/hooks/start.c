/* What libxrun_hooks.so does as a program starts. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "library.h"

struct HookSettings hook_settings;
char hook_library_path[hook_library_path_bytes];
char hook_folder[hook_folder_bytes];

#define NEXT(function) .function = dlsym(RTLD_NEXT, #function)

/* A library that starts before this one may be the first to ask. */
const struct Hidden* hidden(void) {
  static struct Hidden found;
  if (found._exit == NULL) {
    found = (struct Hidden){NEXT(execve), NEXT(execvpe),     NEXT(posix_spawn), NEXT(posix_spawnp),
                            NEXT(system), NEXT(getaddrinfo), NEXT(connect),     NEXT(_exit)};
  }
  return &found;
}

/* Not getenv and unsetenv: bash has its own, which do not work yet. */
static char** find_variable(const char* prefix) {
  for (char** entry = environ; entry != NULL && *entry != NULL; ++entry) {
    if (value_after(*entry, prefix) != NULL) return entry;
  }
  return NULL;
}

/* The list keeps its end, since some runtimes, such as Go's, find the auxiliary vector behind it.
 * They also read it from its old start, so the places set free there repeat the first entry. */
static void remove_variable(const char* unwanted) {
  char** const start = environ;
  char** entry = start;
  while (*entry != NULL) ++entry;
  environ = entry;
  while (entry > start) {
    if (*--entry != unwanted) *--environ = *entry;
  }
  for (; entry < environ; ++entry) *entry = *environ;
}

/* Where LD_PRELOAD could not hold the library's path, it has a link in /proc. */
static void find_hook_folder(void) {
  const bool is_link = value_after(hook_library_path, "/proc/") != NULL;
  ssize_t length = is_link ? readlink(hook_library_path, hook_folder, sizeof hook_folder) : 0;
  for (; !is_link && hook_library_path[length] != '\0'; ++length) {
    hook_folder[length] = hook_library_path[length];
  }
  if (length < 0 || length == sizeof hook_folder) length = 0;
  while (length > 0 && hook_folder[length - 1] != '/') --length;
  hook_folder[length] = '\0';
}

static bool take_settings(void) {
  char** const hooks = find_variable(HOOKS_PREFIX);
  char** const preload = find_variable(PRELOAD_PREFIX);
  if (hooks == NULL || preload == NULL) return false;
  char* const letters = value_after(*hooks, HOOKS_PREFIX);
  struct HookSettings settings = {0};
  if (!read_hook_settings(letters, &settings)) return false;
  hook_settings = settings;

  size_t length = 0;
  for (const char* next = value_after(*preload, PRELOAD_PREFIX); *next != '\0'; ++next) {
    if (*next == ':') {
      length = 0;
    } else if (length + 1 < sizeof hook_library_path) {
      hook_library_path[length++] = *next;
    }
  }
  hook_library_path[length] = '\0';
  find_hook_folder();

  char** const python_path = find_variable(PYTHON_PATH_PREFIX);
  if (python_path != NULL && hide_python_folder(*python_path)) *python_path = *hooks;

  char* const users_preload = letters + hook_settings_letters;
  *preload = *users_preload != '\0' ? users_preload : *hooks;
  remove_variable(*hooks);
  return true;
}

/* Otherwise a script has redirected it. */
static bool has_ranks_output(void) {
  struct stat output;
  /* fstat would pass its own "", and so page in the C library's constants. */
  if (fstatat(STDOUT_FILENO, "", &output, AT_EMPTY_PATH) != 0) return false;
  if (hook_settings.output.inode == 0) hook_settings.output = file_id(&output);
  return is_file_id_of(hook_settings.output, &output);
}

/* As on a terminal, so that a crash or a kill loses no finished line. */
static void buffer_output_by_line(void) {
  /* A buffer that holds nothing was chosen by a library that started before this one. */
  if (__fbufsize(stdout) == 0 || __fpending(stdout) > 0) setvbuf(stdout, NULL, _IOLBF, 0);
}

/* For a rank that was forked from a fork server, and has a stdout of its own. */
EXPORTED void xrun_hooks_adopt_output(void) {
  struct stat output;
  if (fstat(STDOUT_FILENO, &output) == 0) hook_settings.output = file_id(&output);
}

__attribute__((constructor)) static void start_hooks(int argc, char** argv) {
  hidden();
  if (!take_settings()) return;
  if (hook_settings.line_buffer && has_ranks_output()) buffer_output_by_line();
  if (argc > 0 && is_interactive_gdb(argv) && has_ranks_output()) take_terminal_for_gdb();
}
