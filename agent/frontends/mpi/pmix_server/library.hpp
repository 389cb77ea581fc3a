#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include "agent/frontends/mpi/pmix_server/messages.hpp"

namespace xrun {

// The server's side of libpmix.
struct PmixServerLibrary {
  decltype(&PMIx_server_init) init;
  decltype(&PMIx_server_deregister_client) deregister_client;
  decltype(&PMIx_server_register_nspace) register_nspace;
  decltype(&PMIx_server_register_client) register_client;
  decltype(&PMIx_server_setup_fork) setup_fork;
  decltype(&PMIx_server_dmodex_request) dmodex_request;
  decltype(&PMIx_Error_string) error_string;

  static PmixServerLibrary open(const std::string& file);

  // The user's choice; else the system's, or one that the ranks themselves have loaded.
  static PmixServerLibrary find(const PmixJob& job);
};

}  // namespace xrun
