#pragma once

#include <sys/types.h>

namespace xrun {

// Whether that process, which must be this user's, holds the other end of a TCP connection over
// 127.0.0.1.
bool tcp_peer_is_process(int socket, pid_t pid);

}  // namespace xrun
