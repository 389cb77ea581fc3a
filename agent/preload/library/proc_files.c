/* Makes /proc/PID/cmdline and environ show a forked rank's own, and not its server's. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, counted from 1. */
enum {
  first_after_name = 3,
  start_code = 26,
  end_code,
  start_stack,
  start_data = 45,
  end_data,
  start_brk,
  arg_start,
  arg_end,
};

/* The kernel then reads these blocks, so they must stay. The first may be null. This needs no
 * privilege, but a kernel that was built for checkpoints. */
int xrun_show_in_proc(const char* arguments, size_t argument_bytes, const char* variables,
                      size_t variable_bytes) {
  char text[2048] = "";
  FILE* const file = fopen("/proc/self/stat", "re");
  if (file == NULL) return -1;
  const size_t size = fread(text, 1, sizeof text - 1, file);
  fclose(file);
  uint64_t fields[arg_end + 1] = {0};
  const char* next = memrchr(text, ')', size);
  for (int field = first_after_name; field <= arg_end; ++field) {
    next = next == NULL ? NULL : strchr(next + 1, ' ');
    if (next == NULL) return -1;
    fields[field] = strtoull(next, NULL, 10);
  }
  const struct prctl_mm_map map = {
      .start_code = fields[start_code],
      .end_code = fields[end_code],
      .start_data = fields[start_data],
      .end_data = fields[end_data],
      .start_brk = fields[start_brk],
      .brk = (uintptr_t)sbrk(0),
      .start_stack = fields[start_stack],
      .arg_start = arguments == NULL ? fields[arg_start] : (uintptr_t)arguments,
      .arg_end = arguments == NULL ? fields[arg_end] : (uintptr_t)arguments + argument_bytes,
      .env_start = (uintptr_t)variables,
      .env_end = (uintptr_t)variables + variable_bytes,
      .exe_fd = UINT32_MAX};
  return prctl(PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0);
}
