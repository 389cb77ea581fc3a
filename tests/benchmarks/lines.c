/* Both ends of the output benchmark.
 * usage: lines write LENGTH COUNT   prints lines of one letter, which is the rank's own
 *        lines print LENGTH COUNT   the same, with stdout's buffering left as it is
 *        lines read LENGTH          prints "bytes whole-lines seconds", timed from the first byte
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST = 1 << 20 };
static char buffer[2 * LONGEST];

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

static int write_lines(size_t length, long count, int sets_buffer) {
  const char* rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
  static char page[4096];
  if (!rank) {
    fprintf(stderr, "lines: the launcher gave no rank\n");
    return 1;
  }
  /* What stdio does for a pipe. Open MPI's terminal would otherwise cost a write for each line. */
  if (sets_buffer) setvbuf(stdout, page, _IOFBF, sizeof page);
  memset(buffer, 'a' + atoi(rank) % 26, length - 1);
  buffer[length - 1] = '\n';
  while (count-- > 0) fwrite(buffer, 1, length, stdout);
  return fflush(stdout) != 0 || ferror(stdout);
}

static int read_lines(size_t length) {
  size_t bytes = 0, whole = 0, held = 0;
  double first = 0, last = 0;
  ssize_t got;
  while ((got = read(0, buffer + held, LONGEST)) > 0) {
    last = now();
    if (bytes == 0) first = last;
    bytes += got;
    char *line = buffer, *end = buffer + held + got;
    for (char* stop; (stop = memchr(line, '\n', end - line)); line = stop + 1)
      whole += (size_t)(stop - line) == length - 1 && memcmp(line, line + 1, length - 2) == 0;
    held =
        (size_t)(end - line) < length ? (size_t)(end - line) : length; /* enough to be too long */
    memmove(buffer, line, held);
  }
  printf("%zu %zu %.9f\n", bytes, whole, last - first);
  return got < 0;
}

int main(int argc, char** argv) {
  const long length = argc > 2 ? atol(argv[2]) : 0;
  if (length >= 2 && length <= LONGEST) {
    if (argc == 4 && !strcmp(argv[1], "write")) return write_lines(length, atol(argv[3]), 1);
    if (argc == 4 && !strcmp(argv[1], "print")) return write_lines(length, atol(argv[3]), 0);
    if (argc == 3 && !strcmp(argv[1], "read")) return read_lines(length);
  }
  fprintf(stderr, "usage: lines write|print LENGTH COUNT | lines read LENGTH\n");
  return 2;
}
