#pragma once

#include "common/os/environment.hpp"
#include "worker_lib/core/world.hpp"

namespace xrun::worker {

// Joins the other ranks through the xrun-rendezvous that is named, or else xrun's agent, or else
// PMIx. With none this is a world of one, unless another launcher says otherwise. `call` is the
// function of libxrun that waits, a literal.
World find_world(const Environment& environment, std::string_view call = "xrun_init");

}  // namespace xrun::worker
