/* usage: last_words segv|abort|_exit|kill|wait   prints a line and ends in that way
 *        last_words mode [full]                  tells on stderr how stdout is buffered
 *        last_words copy                         copies stdin through stdio
 *        last_words FUNCTION ARG                 runs `last_words ARG` through that function */
#define _GNU_SOURCE
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char* deed;

static int is(const char* name) { return strcmp(deed, name) == 0; }

static int start_again(char* path, char* argument) {
  char* const name = strrchr(path, '/') + 1;
  char* const argv[] = {path, argument, NULL};
  pid_t child = 0;
  if (is("execv")) execv(path, argv);
  if (is("execve")) execve(path, argv, environ);
  if (is("execvp")) execvp(name, argv);
  if (is("execvpe")) execvpe(name, argv, environ);
  if (is("execl")) execl(path, path, argument, NULL);
  if (is("execle")) execle(path, path, argument, NULL, environ);
  if (is("execlp")) execlp(name, path, argument, NULL);
  if (is("posix_spawn")) posix_spawn(&child, path, NULL, NULL, argv, environ);
  if (is("posix_spawnp")) posix_spawnp(&child, name, NULL, NULL, argv, environ);
  return child == 0 || waitpid(child, NULL, 0) != child;
}

int main(int argc, char** argv) {
  deed = argv[1];
  if (is("mode")) {
    if (argc > 2) setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    const char* const mode = __flbf(stdout) ? "line" : __fbufsize(stdout) == 1 ? "none" : "full";
    fprintf(stderr, "%s%s\n", mode, isatty(STDOUT_FILENO) ? " terminal" : "");
    return 0;
  }
  if (is("copy")) {
    for (int byte = 0; (byte = getchar()) != EOF;) putchar(byte);
    return 0;
  }
  if (argc > 2) return start_again(argv[0], argv[2]);

  printf("reached step %d\n", 1);
  if (is("segv")) raise(SIGSEGV);
  if (is("abort")) abort();
  if (is("kill")) raise(SIGKILL);
  if (is("wait")) {
    fclose(fopen("printed", "w"));
    pause();
  }
  _exit(3);
}
