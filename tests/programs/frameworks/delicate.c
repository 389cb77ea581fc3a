/* What a preloaded library can disturb.
 * usage: delicate handler   runs `echo` from a crash handler with a small stack
 *        delicate auxv      finds the page size behind the environment
 * Built with -DLIBRARY, its constructor waits for a thread that looks up an address. */
#define _GNU_SOURCE
#include <link.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef LIBRARY
static void* look_up(void* found) {
  const struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST};
  getaddrinfo("127.0.0.1", NULL, &numeric, found);
  return NULL;
}

__attribute__((constructor)) static void wait_for_look_up(void) {
  struct addrinfo* found = NULL;
  pthread_t thread;
  pthread_create(&thread, NULL, look_up, (void*)&found);
  pthread_join(thread, NULL);
  if (found != NULL) puts("ok");
}
#else
static void run_echo(int signal) {
  static char* const argv[] = {"echo", "ok", NULL};
  execv("/bin/echo", argv);
  _exit(signal);
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "auxv") == 0) {
    char** entry = argv + argc + 1;
    while (*entry != NULL) ++entry;
    for (const ElfW(auxv_t)* each = (void*)(entry + 1); each->a_type != AT_NULL; ++each) {
      if (each->a_type == AT_PAGESZ) puts("ok");
    }
    return 0;
  }
  enum { guard = 1 << 16, size = 8192 };
  char* const memory = mmap(NULL, guard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + guard, size, PROT_READ | PROT_WRITE);
  sigaltstack(&(stack_t){.ss_sp = memory + guard, .ss_size = size}, NULL);
  sigaction(SIGABRT, &(struct sigaction){.sa_handler = run_echo, .sa_flags = SA_ONSTACK}, NULL);
  return raise(SIGABRT);
}
#endif
