/* Finds the process's MPI while MPI_Init is connecting to xrun, and starts to watch it. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "communicators.h"
#include "interpose.h"
#include "process.h"

enum { mpi_thread_multiple = 3 };

struct Process process;

static int note_object(struct dl_phdr_info* info, size_t size, void* mpi_count) {
  (void)size;
  const struct LoadedObject object = read_object(info);
  if (object_contains(&object, (uintptr_t)&process)) process.ours = object;
  if (strncmp(object.soname, "libmpi", 6) == 0 && find_definition(&object, "PMPI_Comm_rank") != 0) {
    process.library = object;
    ++*(int*)mpi_count;
  }
  return 0;
}

/* Gives null, or the reason why not. */
static const char* wrap_mpi(void) {
#if !defined(__LP64__) || !(defined(__x86_64__) || defined(__aarch64__))
  return "that needs x86-64 or aarch64";
#endif
  int mpi_count = 0;
  dl_iterate_phdr(note_object, &mpi_count);
  if (mpi_count == 0) return "it is linked statically, or its library has an unknown name";
  if (mpi_count > 1) return "the program has loaded several MPI libraries";
  if (!recognise_abi(&process.library)) return "its ABI is not that of Open MPI 3 to 5 or MPICH";
  prepare_functions();
  return interpose_wrappers(&process.library);
}

/* libxrun_hooks.so calls this once. */
EXPORTED void xrun_watch_mpi(void) {
  const char* const obstacle = wrap_mpi();
  char note[sizeof process.log->note];
  if (obstacle != NULL) snprintf(note, sizeof note, "not watching MPI: %s", obstacle);
  process.log = xrun_watch_open("MPI", obstacle != NULL ? note : abi.note);
  if (process.log == NULL) return;
  if (obstacle != NULL) {
    process.log->is_incomplete = true;
    return;
  }
  open_world();
  process.log->worlds = 1;
  __atomic_store_n(&process.phase, phase_starting, __ATOMIC_RELEASE);
}

static int last_attributes; /* how many of ours MPI has yet to delete */

static int copy_nothing(Word comm, int key, void* state, void* value, void* copy, int* is_copied) {
  (void)comm, (void)key, (void)state, (void)value, (void)copy;
  *is_copied = 0;
  return 0;
}

static int note_leaving(Word comm, int key, void* value, void* state) {
  (void)comm, (void)key, (void)value, (void)state;
  if (--last_attributes == 0) process.log->has_left = true;
  return 0;
}

/* MPI_Finalize begins by deleting attributes, newest first, and their callbacks may still make
 * calls. Ours are the oldest, so the rank has left once they have gone. */
static void attach_last_attributes(void) {
  int key = 0;
  if (abi.Comm_create_keyval(copy_nothing, note_leaving, &key, NULL) != 0) return;
  last_attributes = abi.finalizes_world_early ? 2 : 1;
  abi.Comm_set_attr(abi.comm_self, key, NULL);
  if (abi.finalizes_world_early) abi.Comm_set_attr(abi.comm_world, key, NULL);
  abi.Comm_free_keyval(&key);
}

static void ask_mpi_about_itself(void) {
  int level = mpi_thread_multiple;
  int rank = -1;
  int size = 0;
  abi.Query_thread(&level);
  abi.Comm_rank(abi.comm_world, &rank);
  abi.Comm_size(abi.comm_world, &size);
  process.is_threaded = level >= mpi_thread_multiple;
  measure_basic_types();
  const bool is_the_job = rank == process.log->rank && size == (int)process.log->job_size;
  if (is_the_job) {
    attach_last_attributes();
  } else {
    process.log->is_incomplete = true;
    strcpy(process.log->note, "not watching MPI: its ranks are not the job's");
  }
  __atomic_store_n(&process.phase, is_the_job ? phase_watching : phase_off, __ATOMIC_RELEASE);
}

bool begin_watching(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int has_started = 0;
  int has_ended = 0;
  abi.Initialized(&has_started);
  abi.Finalized(&has_ended);
  if (!has_started || has_ended) return false;
  pthread_once(&once, ask_mpi_about_itself);
  return process.phase == phase_watching;
}

bool is_main_thread(void) {
  static _Thread_local enum { unknown, yes, no } answer;
  if (answer == unknown) answer = syscall(SYS_gettid) == getpid() ? yes : no;
  return answer == yes;
}
