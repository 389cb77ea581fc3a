#include "launcher/doctor/rank/mpi_abi.h"

#include <sys/mman.h>
#include <unistd.h>

#include "worker_lib/watch/mpi/abi.h"

enum { most_segments = 64 };

/* Lays the segments out as the loader would, but relocates and runs nothing. */
static enum MpiAbi test_image(int file, char* image, const ElfW(Phdr) * segments, int count) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  for (const ElfW(Phdr)* each = segments; each < segments + count; ++each) {
    if (each->p_type != PT_LOAD || each->p_filesz == 0) continue;
    const size_t lead = each->p_vaddr % page;
    if (mmap(image + each->p_vaddr - lead, each->p_filesz + lead, PROT_READ,
             MAP_PRIVATE | MAP_FIXED, file, (off_t)(each->p_offset - lead)) == MAP_FAILED) {
      return no_mpi;
    }
  }
  const struct LoadedObject library = read_object(&(struct dl_phdr_info){
      .dlpi_addr = (uintptr_t)image, .dlpi_phdr = segments, .dlpi_phnum = count});
  if (find_definition(&library, "PMPI_Comm_rank") == 0) return no_mpi;
  return recognise_abi(&library) ? known_mpi_abi : unknown_mpi_abi;
}

enum MpiAbi find_mpi_abi(int file) {
  ElfW(Ehdr) header;
  ElfW(Phdr) segments[most_segments] = {0};
  if (pread(file, &header, sizeof header, 0) != sizeof header || header.e_phnum > most_segments ||
      pread(file, segments, header.e_phnum * sizeof *segments, (off_t)header.e_phoff) <= 0) {
    return no_mpi;
  }
  size_t bytes = 0;
  for (const ElfW(Phdr)* each = segments; each < segments + header.e_phnum; ++each) {
    if (each->p_vaddr + each->p_memsz > bytes) bytes = each->p_vaddr + each->p_memsz;
  }
  char* const image = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (image == MAP_FAILED) return no_mpi;
  const enum MpiAbi found = test_image(file, image, segments, header.e_phnum);
  munmap(image, bytes);
  return found;
}
