#pragma once

#include "agent/frontends/front_end.hpp"
#include "rendezvous/store/mpi_fences.hpp"

namespace xrun {

// Serves PMI-1, PMI-2 and PMIx on a loopback port. Until a rank connects, that port is all there
// is. The fences must outlive it.
std::unique_ptr<FrontEnd> make_mpi_front_end(const FrontEnd::Context& context, MpiFences& fences);

}  // namespace xrun
