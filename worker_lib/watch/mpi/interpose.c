#include "interpose.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

static bool holds_an_address(const ElfW(Rela) * relocation) {
  const uint32_t type = ELF64_R_TYPE((uint64_t)relocation->r_info);
#ifdef __aarch64__
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#else
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#endif
}

/* Keeps one page writable at a time, since the words to change lie close together. */
struct Patcher {
  const struct LoadedObject* library;
  uintptr_t page_size;
  uintptr_t open_page;
  int protection;
  bool has_failed;
};

static void close_page(struct Patcher* patcher) {
  if (patcher->open_page == 0) return;
  mprotect(as_pointer(patcher->open_page), patcher->page_size, patcher->protection);
  patcher->open_page = 0;
}

static void patch(struct Patcher* patcher, const struct LoadedObject* object, uintptr_t address,
                  uintptr_t value) {
  const uintptr_t page = address & -patcher->page_size;
  if (address % sizeof value != 0) patcher->has_failed = true;
  if (page != patcher->open_page) {
    close_page(patcher);
    patcher->protection = page_protection(object, page, patcher->page_size);
    if ((patcher->protection & PROT_WRITE) == 0) {
      patcher->open_page = page;
      if (mprotect(as_pointer(page), patcher->page_size, patcher->protection | PROT_WRITE) != 0) {
        patcher->has_failed = true;
      }
    }
  }
  if (patcher->has_failed) return;
  __atomic_store_n((uintptr_t*)as_pointer(address), value, __ATOMIC_RELEASE);
}

/* What function_table.h would call it, or null. */
static const char* without_prefix(const char* name) {
  if (strncmp(name, "ompi_attr_", 10) == 0) return name + 5;
  if (*name == 'P') ++name;
  return strncmp(name, "MPI_", 4) == 0 ? name + 4 : NULL;
}

static struct Function* function_of(const struct LoadedObject* object, const ElfW(Sym) * symbol) {
  const char* const name = without_prefix(object->strings + symbol->st_name);
  if (name == NULL) return NULL;
  for (struct Function* each = functions; each < functions + function_count; ++each) {
    if (*each->name == *name && strcmp(each->name, name) == 0)
      return each->is_left_alone ? NULL : each;
  }
  return NULL;
}

/* A wrapper can serve both names only if they are one plain function. Those that only show a
 * wait can be done without. */
static bool find_real_functions(const struct LoadedObject* library) {
  const size_t count = count_symbols(library);
  for (const ElfW(Sym)* each = library->symbols; each < library->symbols + count; ++each) {
    struct Function* const function = function_of(library, each);
    if (function == NULL) continue;
    const uintptr_t address = library->base + each->st_value;
    if (each->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(each->st_info) != STT_FUNC ||
        (function->real != 0 && function->real != address)) {
      if (function->watch != watch_blocker) return false;
      function->is_left_alone = true;
    }
    function->real = address;
  }
  return true;
}

/* For whatever is bound from now on: lazily, by dlopen or by dlsym. */
static void patch_symbols(struct Patcher* patcher) {
  const struct LoadedObject* const library = patcher->library;
  const size_t count = count_symbols(library);
  for (const ElfW(Sym)* each = library->symbols; each < library->symbols + count; ++each) {
    const struct Function* const function = function_of(library, each);
    if (function == NULL) continue;
    patch(patcher, library, (uintptr_t)&each->st_value,
          (uintptr_t)function->wrapper - library->base);
  }
}

/* For whatever is bound already. A slot that leads to a PMPI tool stays as it is. */
static void patch_slots(struct Patcher* patcher, const struct LoadedObject* object,
                        struct Relocations table) {
  for (size_t i = 0; table.entries != NULL && i < table.count; ++i) {
    const ElfW(Rela)* const relocation = &table.entries[i];
    if (!holds_an_address(relocation)) continue;
    const uintptr_t slot = object->base + relocation->r_offset;
    uintptr_t target;
    memcpy(&target, as_pointer(slot), sizeof target);
    if (!object_contains(patcher->library, target)) continue;
    const struct Function* const function =
        function_of(object, &object->symbols[ELF64_R_SYM((uint64_t)relocation->r_info)]);
    if (function != NULL && function->real == target) {
      patch(patcher, object, slot, (uintptr_t)function->wrapper);
    }
  }
}

static int patch_object(struct dl_phdr_info* info, size_t size, void* patcher) {
  (void)size;
  const struct LoadedObject object = read_object(info);
  patch_slots(patcher, &object, object.relocations[0]);
  patch_slots(patcher, &object, object.relocations[1]);
  close_page(patcher);
  return 0;
}

const char* interpose_wrappers(const struct LoadedObject* library) {
  if (!find_real_functions(library)) return "its MPI_ and PMPI_ functions differ";
  struct Patcher patcher = {library, (uintptr_t)sysconf(_SC_PAGESIZE)};
  patch_symbols(&patcher);
  dl_iterate_phdr(patch_object, &patcher);
  return patcher.has_failed ? "this system does not let its calls be redirected" : NULL;
}
