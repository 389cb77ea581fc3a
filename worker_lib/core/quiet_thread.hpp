#pragma once

#include "common/os/background_thread.hpp"
#include "rendezvous/client/interruption.hpp"

namespace xrun::worker {

inline thread_local bool is_quiet_thread = false;

// The program's signals and interruptions stay with its own threads.
template <typename Body>
std::thread start_quiet_thread(Body body) {
  return start_thread([work = std::make_shared<Body>(std::move(body))] {
    const Uninterrupted throughout;
    is_quiet_thread = true;
    (*work)();
  });
}

}  // namespace xrun::worker
