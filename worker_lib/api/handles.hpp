// What the C interface's pointers point to.
#pragma once

#include "worker_lib/api/boundary.hpp"
#include "worker_lib/api/communicator.hpp"

struct xrun_comm {
  std::shared_ptr<xrun::worker::Communicator> communicator;
};

struct xrun_request {
  // A thread that waits keeps it alive through another's xrun_finalize.
  std::weak_ptr<xrun::worker::Communicator> communicator;
  xrun::worker::Request parts;
  std::shared_future<void> ending;
};

namespace xrun::worker {

inline Communicator& usable(Communicator& communicator) {
  if (communicator.job()->is_disowned)
    refuse("a forked child cannot use its parent's communicator");
  return communicator;
}

inline Communicator& usable(xrun_comm* comm) {
  if (comm == nullptr) refuse("the communicator is null");
  return usable(*comm->communicator);
}

// Makes sure that the caller finds null there after a failure.
template <typename Handle>
Handle*& place_for(Handle** place, const char* what) {
  if (place == nullptr) refuse("there is nowhere to put the {}", what);
  return *place = nullptr;
}

}  // namespace xrun::worker
