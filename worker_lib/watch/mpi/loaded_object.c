#include "loaded_object.h"

#include <string.h>
#include <sys/mman.h>

static void read_dynamic_section(struct LoadedObject* object, const ElfW(Dyn) * entry) {
  size_t soname = 0;
  for (; entry->d_tag != DT_NULL; ++entry) {
    const uintptr_t value = entry->d_un.d_val;
    /* The loader has added the base, unless the section is read-only. */
    void* const table = as_pointer(object_contains(object, value) ? value : object->base + value);
    switch (entry->d_tag) {
      case DT_SONAME: soname = value; break;
      case DT_STRTAB: object->strings = table; break;
      case DT_SYMTAB: object->symbols = table; break;
      case DT_HASH: object->hash = table; break;
      case DT_GNU_HASH: object->gnu_hash = table; break;
      case DT_RELA: object->relocations[0].entries = table; break;
      case DT_RELASZ: object->relocations[0].count = value / sizeof(ElfW(Rela)); break;
      case DT_JMPREL: object->relocations[1].entries = table; break;
      case DT_PLTRELSZ: object->relocations[1].count = value / sizeof(ElfW(Rela)); break;
    }
  }
  if (object->strings != NULL) object->soname = object->strings + soname;
}

struct LoadedObject read_object(const struct dl_phdr_info* info) {
  struct LoadedObject object = {.base = info->dlpi_addr,
                                .start = UINTPTR_MAX,
                                .segments = info->dlpi_phdr,
                                .segment_count = info->dlpi_phnum,
                                .soname = ""};
  uintptr_t dynamic = 0;
  for (int i = 0; i < object.segment_count; ++i) {
    const ElfW(Phdr)* const segment = &object.segments[i];
    const uintptr_t start = object.base + segment->p_vaddr;
    if (segment->p_type == PT_DYNAMIC) dynamic = start;
    if (segment->p_type != PT_LOAD) continue;
    if (start < object.start) object.start = start;
    if (start + segment->p_memsz > object.end) object.end = start + segment->p_memsz;
  }
  if (dynamic != 0) read_dynamic_section(&object, as_pointer(dynamic));
  return object;
}

/* Only the hash tables tell. In GNU's, the last symbol ends the chain that starts last. */
size_t count_symbols(const struct LoadedObject* object) {
  if (object->hash != NULL) return object->hash[1];
  if (object->gnu_hash == NULL) return 0;
  const uint32_t bucket_count = object->gnu_hash[0];
  const uint32_t first_hashed = object->gnu_hash[1];
  const uint32_t* const buckets =
      object->gnu_hash + 4 + object->gnu_hash[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
  uint32_t last = 0;
  for (uint32_t i = 0; i < bucket_count; ++i) last = buckets[i] > last ? buckets[i] : last;
  if (last < first_hashed) return first_hashed;
  while ((buckets[bucket_count + last - first_hashed] & 1) == 0) ++last;
  return last + 1;
}

uintptr_t find_definition(const struct LoadedObject* object, const char* name) {
  const size_t count = count_symbols(object);
  for (const ElfW(Sym)* each = object->symbols; each < object->symbols + count; ++each) {
    if (each->st_shndx != SHN_UNDEF && strcmp(object->strings + each->st_name, name) == 0) {
      return object->base + each->st_value;
    }
  }
  return 0;
}

int page_protection(const struct LoadedObject* object, uintptr_t page, uintptr_t page_size) {
  int protection = PROT_NONE;
  for (int i = 0; i < object->segment_count; ++i) {
    const ElfW(Phdr)* const segment = &object->segments[i];
    const uintptr_t start = object->base + segment->p_vaddr;
    const uintptr_t end = start + segment->p_memsz;
    if (start >= page + page_size || end <= page) continue;
    if (segment->p_type == PT_GNU_RELRO && end >= page + page_size) return PROT_READ;
    if (segment->p_type != PT_LOAD) continue;
    protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                 (segment->p_flags & PF_X ? PROT_EXEC : 0);
  }
  return protection;
}
