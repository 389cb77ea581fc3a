/* How long a process's threads have waited, with the waits under way, in one word that the agent
 * can read at any moment. The low byte counts those waits. The rest is the sum of all waits' ends
 * less the sum of their beginnings, in nanoseconds on the steady clock. */
#pragma once

#include <stdint.h>

/* Add it to the word when a wait begins, and subtract it when the wait ends. */
static inline uint64_t wait_clock_mark(int64_t now) { return 1 - ((uint64_t)now << 8); }

static inline uint64_t wait_clock_span(int64_t nanoseconds) { return (uint64_t)nanoseconds << 8; }

static inline unsigned wait_clock_waits(uint64_t word) { return word & 0xff; }

static inline int64_t wait_clock_read(uint64_t word, int64_t now) {
  return (int64_t)(word - wait_clock_waits(word) * wait_clock_mark(now)) >> 8;
}
