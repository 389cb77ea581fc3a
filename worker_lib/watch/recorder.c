#include "recorder.h"

#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { most_logs = 8 };

static struct {
  struct WatchLog* log;
  size_t bytes;
} logs[most_logs];
static int log_count;

static void detach_child(void) {
  for (int i = 0; i < log_count && i < most_logs; ++i) {
    if (logs[i].log == NULL) continue;
    // NOLINTNEXTLINE(bugprone-unused-return-value): nothing could be done about a failure
    (void)mmap(logs[i].log, logs[i].bytes, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }
}

/* The agent learns the pid from the connection, and looks after the process from then on. */
static bool hand_to_agent(const char* socket_name, int file) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                              "%s" WATCH_SOCKET_SUFFIX, socket_name);
  if (length >= (int)sizeof address.sun_path - 1) return false;

  char byte = 0;
  struct iovec data = {&byte, 1};
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof file)];
  } rights = {.header = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS}};
  memcpy(CMSG_DATA(&rights.header), &file, sizeof file);
  const struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};

  const int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (line < 0) return false;
  const socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
  struct ucred agent;
  socklen_t agent_size = sizeof agent;
  const bool is_sent = connect(line, (struct sockaddr*)&address, size) == 0 &&
                       getsockopt(line, SOL_SOCKET, SO_PEERCRED, &agent, &agent_size) == 0 &&
                       agent.uid == geteuid() && sendmsg(line, &message, MSG_NOSIGNAL) == 1;
  close(line);
  return is_sent;
}

struct WatchLog* xrun_watch_open(const char* library, const char* note) {
  const char* const socket_name = getenv("XRUN_AGENT_SOCKET");
  const char* const rank = getenv("XRUN_RANK");
  const char* const size = getenv("XRUN_SIZE");
  if (socket_name == NULL || rank == NULL || size == NULL || atoi(size) < 2) return NULL;
  const int place = __atomic_fetch_add(&log_count, 1, __ATOMIC_RELAXED);
  if (place >= most_logs) return NULL;
  if (place == 0 && pthread_atfork(NULL, NULL, detach_child) != 0) return NULL;

  const size_t bytes = sizeof(struct WatchLog) + atoi(size) * sizeof(struct WatchTraffic);
  /* Growing a file beyond `ulimit -f` would raise SIGXFSZ. */
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes) return NULL;
  const int file = memfd_create("xrun-watch", MFD_CLOEXEC);
  if (file < 0) return NULL;
  struct WatchLog* log = ftruncate(file, (off_t)bytes) != 0
                             ? MAP_FAILED
                             : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (log == MAP_FAILED) {
    close(file);
    return NULL;
  }
  log->rank = atoi(rank);
  log->job_size = atoi(size);
  snprintf(log->library, sizeof log->library, "%s", library);
  snprintf(log->note, sizeof log->note, "%s", note);
  if (!hand_to_agent(socket_name, file)) {
    munmap(log, bytes);
    log = NULL;
  }
  close(file);
  logs[place].bytes = bytes;
  logs[place].log = log;
  return log;
}

int xrun_watch_open_group(struct WatchLog* log, uint64_t id, uint32_t world, uint32_t size,
                          const char* name) {
  uint32_t index = 0;
  while (index < log->groups_used && log->groups[index].state != watch_group_free) ++index;
  if (index == watch_most_groups) {
    log->is_incomplete = true;
    return -1;
  }
  struct WatchGroup* const group = &log->groups[index];
  *group = (struct WatchGroup){.id = id, .world = world, .size = size};
  snprintf(group->name, sizeof group->name, "%s", name);
  watch_publish();
  group->state = watch_group_open;
  if (index == log->groups_used) ++log->groups_used;
  return (int)index;
}

/* The last few stay, since a peer may still be waiting in one of them. */
void xrun_watch_close_group(struct WatchLog* log, int group) {
  if (group < 0 || log->groups[group].state != watch_group_open) return;
  log->groups[group].closed_as = ++log->closed_groups;
  watch_publish();
  log->groups[group].state = watch_group_closed;
  for (struct WatchGroup* each = log->groups; each < log->groups + log->groups_used; ++each) {
    const bool is_old = log->closed_groups - each->closed_as >= watch_most_closed_groups;
    if (each->state == watch_group_closed && is_old) each->state = watch_group_free;
  }
}
