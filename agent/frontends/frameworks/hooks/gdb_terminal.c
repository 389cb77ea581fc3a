/* A gdb that runs as a rank gets a terminal from the agent, which relays the user's keyboard. */
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include "library.h"
#include "rendezvous/protocol/debugger_line.h"
#include "rendezvous/protocol/watch_log.h"

bool is_interactive_gdb(char** argv) {
  char* name = argv[0];
  for (char* next = name; *next != '\0'; ++next) {
    if (*next == '/') name = next + 1;
  }
  const char* rest = value_after(name, "gdb");
  if (rest == NULL) rest = value_after(name, "cuda-gdb");
  if (rest == NULL || (*rest != '\0' && *rest != '-')) return false;
  for (char** word = argv + 1; *word != NULL; ++word) {
    char* const option = value_after(*word, "--") != NULL ? *word + 1 : *word;
    if (value_after(option, "-args") != NULL) break;
    if (value_after(option, "-batch") != NULL) return false;
  }
  return true;
}

static bool send_text(int line, const char* text) {
  return send(line, text, strlen(text), MSG_NOSIGNAL) == (ssize_t)strlen(text);
}

static bool call_agent(int line) {
  const char* const name = getenv("XRUN_AGENT_SOCKET");
  const char* const rank = getenv("XRUN_RANK");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (name == NULL || rank == NULL ||
      strlen(name) + sizeof WATCH_SOCKET_SUFFIX >= sizeof address.sun_path) {
    return false;
  }
  const char* const end = stpcpy(stpcpy(address.sun_path + 1, name), WATCH_SOCKET_SUFFIX);
  struct ucred agent;
  socklen_t size = sizeof agent;
  return hidden()->connect(line, (struct sockaddr*)&address, end - (char*)&address) == 0 &&
         getsockopt(line, SOL_SOCKET, SO_PEERCRED, &agent, &size) == 0 && agent.uid == geteuid() &&
         send_text(line, (char[]){DEBUGGER_FIRST_BYTE, '\0'}) && send_text(line, rank) &&
         send_text(line, "\ngdb\n");
}

static int await_terminal(int line) {
  int terminal = -1;
  char answer = 0;
  struct iovec data = {&answer, 1};
  union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof terminal)];
  } rights;
  struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  if (recvmsg(line, &message, MSG_CMSG_CLOEXEC) == 1 && message.msg_controllen > 0)
    memcpy(&terminal, CMSG_DATA(&rights.header), sizeof terminal);
  return terminal;
}

/* The connection stays open, so that the agent sees gdb end. */
void take_terminal_for_gdb(void) {
  const int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int terminal = call_agent(line) ? await_terminal(line) : -1;
  if (terminal < 0) {
    close(line);
    return;
  }
  /* Only a new session can get a controlling terminal, and a group's leader cannot begin one. */
  if (getpgid(0) == getpid()) setpgid(0, getpgid(getppid()));
  setsid();
  ioctl(terminal, TIOCSCTTY, 0);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) dup2(terminal, stream);
  close(terminal);
}
