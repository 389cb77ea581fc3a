/* What one process is doing in one library, such as MPI or PyTorch. It lives in a memfd that the
 * process hands to its agent, which can then read it even if the process is stuck, stopped or gone.
 * The records describe themselves, so that the agent and the launcher know no library. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The agent listens at XRUN_AGENT_SOCKET with this added. It names the layout below. */
#define WATCH_SOCKET_SUFFIX "-watch-2"
#define WATCH_UNKNOWN UINT64_MAX

enum {
  watch_nobody = -1,
  watch_anybody = -2,
  watch_recent_calls = 32,
  watch_most_sources = 12,
  watch_most_groups = 1024,
  watch_most_closed_groups = 16,
};

/* Whom a call cannot end without. */
enum WatchPattern {
  watch_unknown_peers, /* a wait that belongs to no numbered call and to no single peer */
  watch_join,          /* starting the library, which takes all of the job's ranks */
  watch_all,           /* a collective that no member leaves before all have entered it */
  watch_some,          /* any other collective, such as a broadcast */
  watch_send,
  watch_receive,
};

/* Texts end in a zero unless they fill their field. Ranks are the job's, not the group's. */
struct WatchCall {
  uint64_t sequence; /* a group's collectives count from 1; other calls have 0 */
  uint64_t count;    /* shown, unless it is WATCH_UNKNOWN */
  uint64_t bytes;    /* must be equal on all members, unless it is WATCH_UNKNOWN */
  int32_t root;      /* or the peer; must be equal in a collective, unless it is watch_nobody */
  uint8_t pattern;
  bool type_must_agree;
  bool operation_must_agree;
  uint8_t unused;
  char operation[24]; /* "allreduce"; empty if all that is known is that a call was made */
  char type[12];      /* "f32" */
  char reduction[12]; /* "sum"; must be equal, unless it is empty */
};

enum WatchGroupState { watch_group_free, watch_group_open, watch_group_closed };

struct WatchGroup {
  uint64_t id;     /* the same on all members */
  uint64_t issued; /* the highest sequence so far */
  uint32_t world;  /* WatchLog.worlds when that world began to start */
  uint32_t size;
  uint32_t state;
  uint32_t closed_as; /* counts up, so that the oldest is reused first */
  char name[48];
  /* By sequence, wrapping round. An entry's sequence is 0 while it is being written. */
  struct WatchCall recent[watch_recent_calls];
};

enum WatchWaitState {
  watch_not_waiting,
  watch_blocked, /* the process makes no other call until this one ends */
  watch_unsure,  /* it may yet, from another thread or after a timeout */
  watch_failed,  /* the call has ended in an error */
};

struct WatchWait {
  uint64_t serial; /* goes up at each change, and is odd during one */
  int32_t group;   /* an index into WatchLog.groups */
  uint8_t state;
  uint8_t source_count;
  int32_t sources[watch_most_sources]; /* it needs one more message from each of these */
  struct WatchCall call;
};

/* Point-to-point messages in all groups. `sent` may be too high and `received` too low, so that
 * when one rank's `sent` equals the other's `received`, nothing is on its way. */
struct WatchTraffic {
  uint32_t sent;
  uint32_t received;
};

/* In nanoseconds. Starting the library does not count. */
struct WatchPace {
  int64_t first_wait_ended;
  int64_t last_wait_ended;
  int64_t waited;
  int64_t waited_for_all; /* the part of `waited` that was in calls of pattern watch_all */
  double squares;         /* the sum of the squares of those waits */
};

enum WatchFailure {
  watch_no_failure,
  watch_own_failure,           /* an exception that has nothing to do with its peers */
  watch_communication_failure, /* a call failed, which is most likely a peer's doing */
};

struct WatchLog {
  int32_t rank;
  uint32_t job_size;
  char library[16];
  char note[160];       /* for -v: what is watched, or why it is not */
  uint32_t worlds;      /* how often this process has started the library with success */
  uint32_t groups_used; /* all that follow are free */
  uint32_t closed_groups;
  bool is_incomplete; /* calls may be missing or out of order, so they prove nothing */
  bool has_left;      /* it has begun to shut the library down for good */
  uint8_t failure;
  char exception[256];

  struct WatchWait wait;
  /* The oldest call that has been issued and is not complete, as a sampling thread last saw it. It
   * counts only while `samples` goes up. */
  struct WatchWait pending;
  uint64_t samples;
  /* A reader that wants the last calls described raises the first. The sampler sets the second. */
  uint32_t descriptions_wanted;
  uint32_t descriptions_given;
  struct WatchPace pace;
  uint64_t wait_clock; /* see wait_clock.h; starting the library does not count */

  struct WatchGroup groups[watch_most_groups];
  /* The file goes on with a WatchTraffic for each of the job's ranks. */
};
