/* libxrun_preload.so is preloaded into a fork server, whose Python calls it. This part sees which
 * variables the imports read. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Names, each with a zero byte after it. */
static char names_read[1 << 20];
static size_t bytes_used;
static bool is_locked;

/* Pairs of a name and a line to report, with an empty name at the end. Null while not watching. */
static const char* forbidden;
static int report_descriptor;
static pid_t watched_process;

static const char* after(const char* text) { return text + strlen(text) + 1; }

static void lock(void) {
  while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) {
  }
}

static void unlock(void) { __atomic_clear(&is_locked, __ATOMIC_RELEASE); }

/* Reading a forbidden variable ends the process at once. The reader may be about to join the job
 * as a rank, as MPI_Init does. */
void xrun_note_variable(const char* name) {
  if (forbidden == NULL || getpid() != watched_process) return;
  for (const char* entry = forbidden; *entry != '\0'; entry = after(after(entry))) {
    if (strcmp(entry, name) != 0) continue;
    _exit(write(report_descriptor, after(entry), strlen(after(entry))) < 0);
  }
  lock();
  const char* const end = names_read + bytes_used;
  const char* known = names_read;
  while (known < end && strcmp(known, name) != 0) known = after(known);
  if (known == end && bytes_used + strlen(name) < sizeof names_read) {
    bytes_used = (size_t)(stpcpy(names_read + bytes_used, name) + 1 - names_read);
  }
  unlock();
}

void xrun_watch_variables(const char* forbidden_names, int report) {
  forbidden = forbidden_names;
  report_descriptor = report;
  watched_process = getpid();
}

/* Those that were read since the last call. */
const char* xrun_take_variables(size_t* bytes) {
  lock();
  *bytes = bytes_used;
  bytes_used = 0;
  unlock();
  return names_read;
}

char* getenv(const char* name) {
  xrun_note_variable(name);
  const size_t length = strlen(name);
  for (char** entry = environ; length > 0 && entry != NULL && *entry != NULL; ++entry) {
    if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return NULL;
}

/* A program with raised privileges would not have loaded this library. */
char* secure_getenv(const char* name) { return getenv(name); }
