#pragma once

#include "common/net/socket.hpp"
#include "common/os/environment.hpp"

namespace xrun {

// The NCCL_* settings as NCCL will see them: the environment, then NCCL_CONF_FILE or ~/.nccl.conf,
// then /etc/nccl.conf.
Environment read_nccl_settings(const Environment& environment);

// The variables that keep NCCL's sockets on an interface and those `others`. None if the user has
// chosen.
Environment nccl_interface_settings(const Environment& environment, const std::string& interface,
                                    const IpAddress& address,
                                    const std::vector<std::string>& others);

}  // namespace xrun
