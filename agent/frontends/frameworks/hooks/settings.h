/* What libxrun_hooks.so is told by whoever starts a program with it: the agent, or the library in
 * the program before. It travels in one variable,
 *
 *     XRUN_HOOKS=<struct HookSettings, two letters a byte>[LD_PRELOAD=<the user's own value>]
 *
 * and the library is the last entry of LD_PRELOAD. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define HOOKS_VARIABLE "XRUN_HOOKS"

struct FileId {
  uint64_t device;
  uint64_t inode;
};

struct HookSettings {
  struct FileId loader;  /* the ld.so of the C library that xrun runs on */
  struct FileId library; /* libxrun_hooks.so */
  struct FileId output;  /* the rank's stdout; zeros until its first process has looked */
  bool line_buffer;
  bool mend_own_name;
};

enum {
  hook_settings_letters = 2 * sizeof(struct HookSettings),
  hook_library_path_bytes = 512,
};

static inline struct FileId file_id(const struct stat* file) {
  const struct FileId id = {file->st_dev, file->st_ino};
  return id;
}

static inline bool is_file_id_of(struct FileId id, const struct stat* file) {
  return id.device == file->st_dev && id.inode == file->st_ino;
}

/* Not printf and scanf, which are unsafe after a fork and slow to page in. */
static inline void write_hook_settings(const struct HookSettings* settings, char* letters) {
  const unsigned char* const bytes = (const unsigned char*)settings;
  for (size_t i = 0; i < sizeof *settings; ++i) {
    letters[2 * i] = (char)('a' + bytes[i] / 16);
    letters[2 * i + 1] = (char)('a' + bytes[i] % 16);
  }
}

static inline bool read_hook_settings(const char* letters, struct HookSettings* settings) {
  unsigned char* const bytes = (unsigned char*)settings;
  for (size_t i = 0; i < hook_settings_letters; ++i) {
    if (letters[i] < 'a' || letters[i] > 'p') return false;
    bytes[i / 2] = (unsigned char)(bytes[i / 2] * 16 + (letters[i] - 'a'));
  }
  return true;
}
