/* How long a cache line takes from one of two ranks to the other. On some virtual machines it
 * changes fivefold from one moment to the next, as the host moves the cores. */
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Both ranks map the file, which is the line. Null if that fails. */
static atomic_long* open_handoff(const char* path) {
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return NULL;
  void* line = ftruncate(file, sizeof(atomic_long)) == 0
                   ? mmap(NULL, sizeof(atomic_long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                   : MAP_FAILED;
  close(file);
  return line == MAP_FAILED ? NULL : line;
}

/* The line goes to the other rank and back that many times. */
static void pass_line(atomic_long* line, int rank, int rounds) {
  for (int round = 0; round < rounds; round++) {
    for (int spins = 0; *line % 2 != rank; spins++)
      if (spins > 10000) sched_yield(); /* the ranks may be on one core */
    ++*line;
  }
}
