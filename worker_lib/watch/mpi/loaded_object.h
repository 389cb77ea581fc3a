/* The dynamic tables of a program or library, as they lie in this process's memory. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct Relocations {
  const ElfW(Rela) * entries;
  size_t count;
};

struct LoadedObject {
  uintptr_t base;
  uintptr_t start, end; /* of all its segments */
  const ElfW(Phdr) * segments;
  int segment_count;
  const char* soname; /* may be empty */
  const char* strings;
  ElfW(Sym) * symbols;
  const uint32_t* hash;
  const uint32_t* gnu_hash;
  struct Relocations relocations[2]; /* for data, and for the PLT */
};

static inline void* as_pointer(uintptr_t address) {
  return (void*)address;  // NOLINT(performance-no-int-to-ptr)
}

static inline bool object_contains(const struct LoadedObject* object, uintptr_t address) {
  return address - object->start < object->end - object->start;
}

struct LoadedObject read_object(const struct dl_phdr_info* info);
size_t count_symbols(const struct LoadedObject* object);
/* The address of the object's own definition, or 0. */
uintptr_t find_definition(const struct LoadedObject* object, const char* name);
/* The PROT_ flags that the loader has left on a page. */
int page_protection(const struct LoadedObject* object, uintptr_t page, uintptr_t page_size);
