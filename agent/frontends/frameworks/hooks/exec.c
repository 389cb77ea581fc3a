/* Hands libxrun_hooks.so on to the programs that a rank starts. The exec functions may be called
 * after vfork, so they use only the stack. */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "library.h"
#include "program_check.h"

/* A thread's stack may be small. Beyond these, a program starts without the library. */
enum { most_variables = 2048, most_preload_bytes = 4096, most_command_bytes = 1 << 14 };

struct Call {
  int (*finish)(const struct Call* call, char* const* variables);
  const char* program;
  bool searches_path;
  char* const* argv;
  /* For posix_spawn. */
  pid_t* pid;
  const posix_spawn_file_actions_t* actions;
  const posix_spawnattr_t* attributes;
};

/* This process may have entered a sandbox, or become another user. */
static bool can_open_library(void) {
  const int file = open(hook_library_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file < 0) return false;
  struct stat found;
  const bool is_ours = fstat(file, &found) == 0 && is_file_id_of(hook_settings.library, &found);
  close(file);
  return is_ours;
}

static struct ProgramCheck check_call(const struct Call* call) {
  const char* search_path = call->searches_path ? getenv("PATH") : NULL;
  if (call->searches_path && search_path == NULL) search_path = "/bin:/usr/bin";
  return check_program(AT_FDCWD, call->program, search_path, hook_settings.loader);
}

static char* append_to_list(char* end, const char* entry) {
  return *entry == '\0' ? end : stpcpy(stpcpy(end, entry), ":");
}

/* Our two variables come first. */
__attribute__((noinline)) static int add_library(const struct Call* call, char* const* variables,
                                                 size_t count, char* users_entry) {
  const size_t users_bytes = strlen(users_entry);
  const struct ProgramCheck check = check_call(call);
  if (users_bytes > most_preload_bytes || !check.takes_hooks || !can_open_library()) {
    return call->finish(call, variables);
  }

  char hooks[sizeof HOOKS_PREFIX + hook_settings_letters + users_bytes];
  char* end = stpcpy(hooks, HOOKS_PREFIX);
  write_hook_settings(&hook_settings, end);
  stpcpy(end + hook_settings_letters, users_entry);

  char preload[sizeof PRELOAD_PREFIX + users_bytes + sizeof check.sanitizer +
               sizeof hook_library_path];
  end = stpcpy(preload, PRELOAD_PREFIX);
  if (users_bytes > 0) end = append_to_list(end, value_after(users_entry, PRELOAD_PREFIX));
  stpcpy(append_to_list(end, check.sanitizer), hook_library_path);

  char* hooked[count + 3];
  char** next = hooked;
  *next++ = hooks;
  *next++ = preload;
  for (size_t i = 0; i < count; ++i) {
    if (value_after(variables[i], PRELOAD_PREFIX) == NULL) *next++ = variables[i];
  }
  *next = NULL;
  return call->finish(call, hooked);
}

__attribute__((noinline)) static int add_hooks(const struct Call* call, char* const* variables) {
  size_t count = 0;
  char* preload = "";
  char* python_path = NULL;
  bool is_rank = false;
  for (; variables != NULL && variables[count] != NULL; ++count) {
    char* const entry = variables[count];
    /* The first is an inner xrun's. */
    if (value_after(entry, HOOKS_PREFIX) != NULL || strcmp(entry, "XRUN_OPT_HOOKS=0") == 0) {
      return call->finish(call, variables);
    }
    if (value_after(entry, PRELOAD_PREFIX) != NULL) preload = entry;
    if (python_path == NULL && value_after(entry, PYTHON_PATH_PREFIX) != NULL) python_path = entry;
    if (value_after(entry, "XRUN_AGENT_SOCKET=") != NULL) is_rank = true;
  }
  if (count > most_variables) return call->finish(call, variables);
  const size_t bytes = is_rank ? python_path_bytes(python_path) : 0;
  if (bytes == 0) return add_library(call, variables, count, preload);

  char new_path[bytes];
  write_python_path(python_path, new_path);
  char* changed[count + 2];
  size_t kept = 0;
  for (size_t i = 0; i < count; ++i) {
    if (value_after(variables[i], PYTHON_PATH_PREFIX) == NULL) changed[kept++] = variables[i];
  }
  changed[kept++] = new_path;
  changed[kept] = NULL;
  return add_library(call, changed, kept, preload);
}

static int call_with_hooks(const struct Call* call, char* const* variables) {
  tell_of_mpi_finalize();
  /* A crash handler that starts a debugger may have too little stack for more. */
  stack_t stack = {0};
  sigaltstack(NULL, &stack);
  const bool is_plain =
      hook_library_path[0] == '\0' || call->program == NULL || (stack.ss_flags & SS_ONSTACK) != 0;
  return is_plain ? call->finish(call, variables) : add_hooks(call, variables);
}

static int finish_exec(const struct Call* call, char* const* variables) {
  return (call->searches_path ? hidden()->execvpe : hidden()->execve)(call->program, call->argv,
                                                                      variables);
}

static int exec(const char* program, bool searches_path, char* const* argv,
                char* const* variables) {
  return call_with_hooks(&(struct Call){finish_exec, program, searches_path, argv}, variables);
}

/* With `ends_in_variables`, they follow the arguments' null. */
static int exec_list(const char* program, bool searches_path, bool ends_in_variables,
                     const char* first, va_list rest) {
  size_t count = 0;
  va_list counted;
  va_copy(counted, rest);
  for (const char* each = first; each != NULL; each = va_arg(counted, const char*)) ++count;
  va_end(counted);
  char* argv[count + 1];
  argv[0] = (char*)first;
  for (size_t i = 1; i <= count; ++i) argv[i] = va_arg(rest, char*);
  return exec(program, searches_path, argv, ends_in_variables ? va_arg(rest, char**) : environ);
}

EXPORTED int execve(const char* path, char* const argv[], char* const envp[]) {
  return exec(path, false, argv, envp);
}

EXPORTED int execv(const char* path, char* const argv[]) {
  return exec(path, false, argv, environ);
}

EXPORTED int execvpe(const char* file, char* const argv[], char* const envp[]) {
  return exec(file, true, argv, envp);
}

EXPORTED int execvp(const char* file, char* const argv[]) {
  return exec(file, true, argv, environ);
}

#define DEFINE_EXEC_LIST(function, searches_path, ends_in_variables)                      \
  EXPORTED int function(const char* program, const char* first, ...) {                    \
    va_list rest;                                                                         \
    va_start(rest, first);                                                                \
    const int result = exec_list(program, searches_path, ends_in_variables, first, rest); \
    va_end(rest);                                                                         \
    return result;                                                                        \
  }
DEFINE_EXEC_LIST(execl, false, false)
DEFINE_EXEC_LIST(execlp, true, false)
DEFINE_EXEC_LIST(execle, false, true)

static int finish_spawn(const struct Call* call, char* const* variables) {
  return (call->searches_path ? hidden()->posix_spawnp : hidden()->posix_spawn)(
      call->pid, call->program, call->actions, call->attributes, call->argv, variables);
}

EXPORTED int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                         const posix_spawnattr_t* attributes, char* const argv[],
                         char* const envp[]) {
  return call_with_hooks(&(struct Call){finish_spawn, path, false, argv, pid, actions, attributes},
                         envp);
}

EXPORTED int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                          const posix_spawnattr_t* attributes, char* const argv[],
                          char* const envp[]) {
  return call_with_hooks(&(struct Call){finish_spawn, file, true, argv, pid, actions, attributes},
                         envp);
}

/* Takes up to four bytes for each of the word's, and three more. */
static char* append_shell_word(char* end, const char* word) {
  end = stpcpy(end, " '");
  for (; *word != '\0'; ++word) {
    if (*word == '\'') end = stpcpy(end, "'\\'");
    *end++ = *word;
  }
  return stpcpy(end, "'");
}

/* system() takes no environment, so its shell sets our two variables and becomes another. */
static int finish_system(const struct Call* call, char* const* variables) {
  const char* const command = call->argv[0];
  const bool is_hooked = variables != NULL && variables[0] != NULL && variables[1] != NULL &&
                         value_after(variables[0], HOOKS_PREFIX) != NULL;
  if (!is_hooked) return hidden()->system(command);
  const size_t quoted_bytes = 4 * (strlen(variables[0]) + strlen(variables[1]) + strlen(command));
  char* const script = malloc(quoted_bytes + 64);
  if (script == NULL) return hidden()->system(command);
  char* end = stpcpy(script, "export");
  end = append_shell_word(append_shell_word(end, variables[0]), variables[1]);
  end = append_shell_word(stpcpy(end, "; exec /bin/sh -c --"), command);
  stpcpy(end, " sh");
  const int status = hidden()->system(script);
  free(script);
  return status;
}

EXPORTED int system(const char* command) {
  if (command == NULL || strlen(command) > most_command_bytes) return hidden()->system(command);
  char* const argv[] = {(char*)command};
  return call_with_hooks(&(struct Call){finish_system, "/bin/sh", false, argv}, environ);
}
