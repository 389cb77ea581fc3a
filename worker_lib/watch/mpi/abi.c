#include "abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct Abi abi;

static const struct Abi open_mpi_abi = {.note = "watching Open MPI's calls",
                                        .handle_mask = UINTPTR_MAX,
                                        .handle_bytes = sizeof(void*),
                                        .any_source = -1,
                                        .status_ignore = 0,
                                        .status_bytes = 24,
                                        .source_in_status = 0,
                                        .err_truncate = 15};

static const struct Abi mpich_abi = {.note = "watching the calls of MPICH or a relative",
                                     .handle_mask = UINT32_MAX,
                                     .handle_bytes = sizeof(int),
                                     .any_source = -2,
                                     .status_ignore = 1,
                                     .status_bytes = 20,
                                     .source_in_status = 2,
                                     .err_truncate = 14,
                                     .finalizes_world_early = true,
                                     .comm_world = 0x44000000,
                                     .comm_self = 0x44000001,
                                     .comm_null = 0x04000000};

/* A type's name is its kind and its bits, so that aliases such as MPI_INT and MPI_INTEGER agree.
 * MPI_PACKED and the pairs are left out, since they match other types by signature. */
static const struct {
  const char* open_mpi; /* follows "ompi_mpi_" */
  uint16_t mpich;       /* the handle's low half, in which the high byte is the size */
  const char* kind;
} predefined_types[] = {
    {"byte", 0x010d, "u"},
    {"char", 0x0101, "char"},
    {"character", 0x011a, "char"},
    {"signed_char", 0x0118, "i"},
    {"short", 0x0203, "i"},
    {"int", 0x0405, "i"},
    {"long", 0x0807, "i"},
    {"long_long_int", 0x0809, "i"},
    {"int8_t", 0x0137, "i"},
    {"int16_t", 0x0238, "i"},
    {"int32_t", 0x0439, "i"},
    {"int64_t", 0x083a, "i"},
    {"aint", 0x0843, "i"},
    {"offset", 0x0844, "i"},
    {"count", 0x0845, "i"},
    {"integer", 0x041b, "i"},
    {"integer1", 0x012d, "i"},
    {"integer2", 0x022f, "i"},
    {"integer4", 0x0430, "i"},
    {"integer8", 0x0831, "i"},
    {"unsigned_char", 0x0102, "u"},
    {"unsigned_short", 0x0204, "u"},
    {"unsigned", 0x0406, "u"},
    {"unsigned_long", 0x0808, "u"},
    {"unsigned_long_long", 0x0819, "u"},
    {"uint8_t", 0x013b, "u"},
    {"uint16_t", 0x023c, "u"},
    {"uint32_t", 0x043d, "u"},
    {"uint64_t", 0x083e, "u"},
    {"float", 0x040a, "f"},
    {"double", 0x080b, "f"},
    {"long_double", 0x100c, "f"},
    {"real", 0x041c, "f"},
    {"dblprec", 0x081f, "f"},
    {"real4", 0x0427, "f"},
    {"real8", 0x0829, "f"},
    {"c_float_complex", 0x0840, "c"},
    {"c_double_complex", 0x1041, "c"},
    {"cxx_cplex", 0x0834, "c"},
    {"cxx_dblcplex", 0x1035, "c"},
    {"cplex", 0x081e, "c"},
    {"dblcplex", 0x1022, "c"},
    {"complex8", 0x0828, "c"},
    {"complex16", 0x102a, "c"},
    {"c_bool", 0x013f, "bool"},
    {"cxx_bool", 0x0133, "bool"},
    {"logical", 0x041d, "bool"},
};

/* In the order of MPICH's handles. Open MPI's symbols are named after them. */
static const char reduction_names[][12] = {"max", "min", "sum",  "prod", "land",   "band",
                                           "lor", "bor", "lxor", "bxor", "minloc", "maxloc"};

enum {
  type_count = sizeof predefined_types / sizeof *predefined_types,
  reduction_count = sizeof reduction_names / sizeof *reduction_names,
  type_slot_bits = 8,
  mpich_basic_type = 0x4c000000,
  mpich_first_op = 0x58000001,
};

static bool is_open_mpi;
static Handle type_handles[type_count];
static Handle reduction_handles[reduction_count];
static struct TypeSlot {
  Handle handle;
  struct BasicType type;
} type_slots[1 << type_slot_bits];

/* A program that names such an object may hold the copy that everyone uses. */
static Handle open_mpi_object(const struct LoadedObject* library, const char* prefix,
                              const char* name) {
  char symbol[64];
  snprintf(symbol, sizeof symbol, "ompi_mpi_%s%.32s", prefix, name);
  const void* const global = dlsym(RTLD_DEFAULT, symbol);
  if (global != NULL) return (Handle)global;
  dlerror();
  return find_definition(library, symbol);
}

#define FIND(name) (abi.name = as_pointer(find_definition(library, "PMPI_" #name)))

bool recognise_abi(const struct LoadedObject* library) {
  const char* const version = strstr(library->soname, ".so.");
  if (version == NULL || strstr(library->soname, "_abi") != NULL) return false;
  is_open_mpi = strcmp(version, ".so.40") == 0;
  if (find_definition(library, is_open_mpi ? "ompi_mpi_comm_world" : "MPIR_Dup_fn") == 0) {
    return false;
  }
  abi = is_open_mpi ? open_mpi_abi : mpich_abi;
  if (is_open_mpi) {
    abi.comm_world = open_mpi_object(library, "comm_", "world");
    abi.comm_self = open_mpi_object(library, "comm_", "self");
    abi.comm_null = open_mpi_object(library, "comm_", "null");
  }
  for (int i = 0; i < type_count; ++i) {
    type_handles[i] = is_open_mpi ? open_mpi_object(library, "", predefined_types[i].open_mpi)
                                  : (Handle)mpich_basic_type + predefined_types[i].mpich;
  }
  for (int i = 0; i < reduction_count; ++i) {
    reduction_handles[i] = is_open_mpi ? open_mpi_object(library, "op_", reduction_names[i])
                                       : (Handle)mpich_first_op + i;
  }
  return FIND(Initialized) && FIND(Finalized) && FIND(Query_thread) && FIND(Error_class) &&
         FIND(Type_size) && FIND(Comm_rank) && FIND(Comm_size) && FIND(Comm_group) &&
         FIND(Group_translate_ranks) && FIND(Group_free) && FIND(Comm_create_keyval) &&
         FIND(Comm_set_attr) && FIND(Comm_free_keyval);
}

/* The handle's slot, or the free one that it would get. */
static struct TypeSlot* type_slot(Handle handle) {
  size_t index = hash_handle(handle, type_slot_bits);
  while (type_slots[index].handle != handle && type_slots[index].handle != 0) {
    index = (index + 1) % (1 << type_slot_bits);
  }
  return &type_slots[index];
}

void measure_basic_types(void) {
  for (int i = 0; i < type_count; ++i) {
    if (type_handles[i] == 0) continue;
    /* An MPICH built without Fortran would abort if asked about Fortran's types. */
    int bytes = predefined_types[i].mpich >> 8;
    if (is_open_mpi && (abi.Type_size(type_handles[i], &bytes) != 0 || bytes <= 0)) continue;
    const char* const kind = predefined_types[i].kind;
    struct TypeSlot* const slot = type_slot(type_handles[i]);
    *slot = (struct TypeSlot){type_handles[i], {.bytes = bytes}};
    slot->type.is_loose = *kind != 'i' && *kind != 'f';
    const bool needs_bits = kind[1] == '\0' || bytes > 1;
    snprintf(slot->type.name, sizeof slot->type.name, needs_bits ? "%s%d" : "%s", kind, 8 * bytes);
  }
}

const struct BasicType* find_basic_type(Handle type) {
  const struct TypeSlot* const slot = type_slot(type);
  return slot->handle == 0 ? NULL : &slot->type;
}

const char (*find_reduction(Handle op))[12] {
  for (int i = 0; i < reduction_count; ++i) {
    if (reduction_handles[i] == op) return &reduction_names[i];
  }
  return NULL;
}
