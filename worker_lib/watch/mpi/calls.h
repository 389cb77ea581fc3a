/* Each of these records one kind of call, makes the real one and returns its result. */
#pragma once

#include "functions.h"

int watch_collective(struct MpiCall* call);
int watch_create_group(struct MpiCall* call);
int watch_comm_free(struct MpiCall* call);
int watch_message(struct MpiCall* call);
int watch_persistent_send(struct MpiCall* call);
int watch_blocker(struct MpiCall* call);
int watch_finalize(struct MpiCall* call);
int watch_completion(struct MpiCall* call);
int watch_abandon(struct MpiCall* call);
