#include "program_check.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

enum {
  most_segments = 24,
  most_nested_interpreters = 4,
  text_bytes = 256, /* as much of a #! line as Linux reads */
};

typedef ElfW(Phdr) Segment;

static bool read_exactly(int file, void* data, size_t size, uint64_t offset) {
  return pread(file, data, size, (off_t)offset) == (ssize_t)size;
}

static bool read_text(int file, char* text, size_t capacity, uint64_t offset) {
  const ssize_t size = pread(file, text, capacity, (off_t)offset);
  return size > 0 && memchr(text, '\0', size) != NULL;
}

static const Segment* find_segment(const Segment* segments, int count, uint32_t type) {
  for (int i = 0; i < count; ++i) {
    if (segments[i].p_type == type) return &segments[i];
  }
  return NULL;
}

/* The address of the first needed library's name, or 0. */
static uint64_t find_first_needed(int file, const Segment* dynamic) {
  enum { batch = 32 };
  ElfW(Dyn) entries[batch];
  uint64_t strings = 0;
  uint64_t name = 0;
  for (uint64_t done = 0; done < dynamic->p_filesz; done += sizeof entries) {
    const ssize_t size = pread(file, entries, sizeof entries, (off_t)(dynamic->p_offset + done));
    if (size <= 0) return 0;
    for (size_t i = 0; i < size / sizeof *entries; ++i) {
      if (entries[i].d_tag == DT_NULL) return 0;
      if (entries[i].d_tag == DT_STRTAB) strings = entries[i].d_un.d_ptr;
      if (entries[i].d_tag == DT_NEEDED && name == 0) name = entries[i].d_un.d_val;
      if (strings != 0 && name != 0) return strings + name;
    }
  }
  return 0;
}

static bool read_first_needed(int file, const Segment* segments, int count, char* name) {
  const Segment* const dynamic = find_segment(segments, count, PT_DYNAMIC);
  const uint64_t address = dynamic == NULL ? 0 : find_first_needed(file, dynamic);
  for (const Segment* each = segments; address != 0 && each < segments + count; ++each) {
    if (each->p_type == PT_LOAD && address - each->p_vaddr < each->p_filesz) {
      return read_text(file, name, text_bytes, each->p_offset + (address - each->p_vaddr));
    }
  }
  return false;
}

static struct ProgramCheck check_elf(int file, struct FileId loader) {
  struct ProgramCheck check = {0};
  ElfW(Ehdr) header;
  Segment segments[most_segments];
  if (!read_exactly(file, &header, sizeof header, 0) || header.e_phentsize != sizeof *segments ||
      header.e_phnum > most_segments ||
      !read_exactly(file, segments, header.e_phnum * sizeof *segments, header.e_phoff)) {
    return check;
  }
  const Segment* const interpreter = find_segment(segments, header.e_phnum, PT_INTERP);
  char name[text_bytes];
  struct stat its_loader;
  if (interpreter == NULL || !read_text(file, name, sizeof name, interpreter->p_offset) ||
      stat(name, &its_loader) != 0 || !is_file_id_of(loader, &its_loader) ||
      !read_first_needed(file, segments, header.e_phnum, name)) {
    return check;
  }
  if (strstr(name, "libasan.so") != NULL || strstr(name, "libclang_rt.asan") != NULL) {
    const size_t length = strlen(name);
    if (length >= sizeof check.sanitizer || strpbrk(name, " :") != NULL) return check;
    memcpy(check.sanitizer, name, length);
  }
  check.takes_hooks = true;
  return check;
}

static struct ProgramCheck check_file(int directory, const char* path, struct FileId loader) {
  struct ProgramCheck check = {0};
  char head[text_bytes];
  for (int depth = 0; path != NULL && depth <= most_nested_interpreters; ++depth) {
    const int file = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0) break;
    const ssize_t size = pread(file, head, sizeof head - 1, 0);
    head[size > 0 ? size : 0] = '\0';
    path = NULL;
    if (strncmp(head, ELFMAG, SELFMAG) == 0) {
      check = check_elf(file, loader);
    } else if (strncmp(head, "#!", 2) == 0) {
      char* const interpreter = head + 2 + strspn(head + 2, " \t");
      interpreter[strcspn(interpreter, " \t\n")] = '\0';
      path = interpreter;
    } else if (size > 0 && strlen(head) == (size_t)size) {
      path = "/bin/sh"; /* where execvp and the agent take a text with no #! line */
    }
    close(file);
  }
  return check;
}

struct ProgramCheck check_program(int directory, const char* name, const char* search_path,
                                  struct FileId loader) {
  if (search_path == NULL || strchr(name, '/') != NULL) return check_file(directory, name, loader);
  const size_t name_bytes = strlen(name) + 1;
  for (const char* entry = search_path;; ++entry) {
    const size_t length = strcspn(entry, ":");
    if (length + name_bytes >= PATH_MAX) break;
    char path[length + 1 + name_bytes];
    char* end = mempcpy(path, entry, length);
    if (length > 0) *end++ = '/';
    memcpy(end, name, name_bytes);
    struct stat file;
    if (fstatat(directory, path, &file, 0) == 0 && S_ISREG(file.st_mode) &&
        faccessat(directory, path, X_OK, 0) == 0) {
      return check_file(directory, path, loader);
    }
    entry += length;
    if (*entry == '\0') break;
  }
  return (struct ProgramCheck){0};
}
