// Finding the world with no xrun, under a launcher that offers PMIx.
#pragma once

#include <functional>

#include "rendezvous/peer/peer_group.hpp"

namespace xrun::pmix {

bool is_offered(const Environment& environment);

// A process's first call waits for all ranks and proves their addresses. Each call opens the next
// generation. `check_size` may refuse the world before this rank shows itself.
peer::JoinResult join_world(const Environment& environment, std::string_view call,
                            const std::function<void(int size)>& check_size);

}  // namespace xrun::pmix
