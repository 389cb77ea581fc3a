/* What mpi.h would tell us, for the two families of MPI. */
#pragma once

#include "loaded_object.h"

/* Any argument of an MPI function. In one that holds an int, the upper half is arbitrary. */
typedef uintptr_t Word;
/* A pointer in Open MPI, and an int in MPICH. None is 0. */
typedef uintptr_t Handle;

enum { status_ints = 8 }; /* room for either MPI_Status */

typedef int CopyAttribute(Word comm, int key, void* state, void* value, void* copy, int* is_copied);
typedef int DeleteAttribute(Word comm, int key, void* value, void* state);

struct Abi {
  const char* note;
  Handle handle_mask;
  size_t handle_bytes;
  int any_source;
  Word status_ignore;
  size_t status_bytes;
  int source_in_status;       /* counted in ints */
  int err_truncate;           /* MPI_ERR_OTHER and MPI_ERR_INTERN follow it */
  bool finalizes_world_early; /* its attributes go while messages can still be sent */
  Handle comm_world;
  Handle comm_self;
  Handle comm_null;

  /* We call these ourselves, past any wrapper. */
  int (*Initialized)(int* flag);
  int (*Finalized)(int* flag);
  int (*Query_thread)(int* level);
  int (*Error_class)(int code, int* error_class);
  int (*Type_size)(Handle type, int* size);
  int (*Comm_rank)(Handle comm, int* rank);
  int (*Comm_size)(Handle comm, int* size);
  int (*Comm_group)(Handle comm, Handle* group);
  int (*Group_translate_ranks)(Handle from, int count, const int* ranks, Handle to, int* result);
  int (*Group_free)(Handle* group);
  int (*Comm_create_keyval)(CopyAttribute* on_copy, DeleteAttribute* on_delete, int* key,
                            void* state);
  int (*Comm_set_attr)(Handle comm, int key, void* value);
  int (*Comm_free_keyval)(int* key);
};
extern struct Abi abi;

struct BasicType {
  char name[12];
  uint16_t bytes;
  /* Programs that send it and receive another type of its size, such as bytes or unsigned ints,
   * work everywhere. */
  bool is_loose;
};

/* Makes no MPI call. False if the library is of neither family. */
bool recognise_abi(const struct LoadedObject* library);
/* Once MPI has started. */
void measure_basic_types(void);

/* Both give null for a handle that is not predefined, or not valid. */
const struct BasicType* find_basic_type(Handle type);
const char (*find_reduction(Handle op))[12];

static inline Handle as_handle(Word argument) { return argument & abi.handle_mask; }

static inline Handle handle_at(const void* array, int index) {
  return abi.handle_bytes == sizeof(Handle) ? ((const Handle*)array)[index]
                                            : ((const uint32_t*)array)[index];
}

static inline size_t hash_handle(Handle handle, int bits) {
  return (handle * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - bits);
}

static inline int source_of_status(Word statuses, int index) {
  return ((const int*)as_pointer(statuses + index * abi.status_bytes))[abi.source_in_status];
}
