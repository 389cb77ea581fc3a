/* Remembers what requests stand for, so that a wait for them can say whom it waits for. */
#pragma once

#include "communicators.h"

/* After a successful call that has made one. */
void track_request(const struct MpiCall* call, const struct Communicator* comm,
                   const struct WatchCall* record);

/* Counts a message that was received from any source, unless its communicator is gone by now. */
void count_sender(Handle comm, uint64_t comm_id, Word statuses, int index);
