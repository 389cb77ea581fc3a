/* The MPI functions that we wrap, and one call to such a function. */
#pragma once

#include "abi.h"
#include "rendezvous/protocol/watch_log.h"

/* What an argument means to us, and its letter in function_table.h. */
enum Role {
  role_comm,         /* c */
  role_count,        /* n */
  role_type,         /* t */
  role_roots_count,  /* N: counts instead of n, at the root */
  role_roots_type,   /* T */
  role_op,           /* o */
  role_root,         /* r */
  role_destination,  /* d */
  role_source,       /* s */
  role_tag,          /* g */
  role_flag,         /* f: is set if a message has matched */
  role_status,       /* u */
  role_statuses,     /* U: one for each request */
  role_requests,     /* q: n of them, or else one */
  role_new_request,  /* Q */
  role_new_comm,     /* C */
  role_comm_to_free, /* x */
  roles
};
#define ROLE_LETTERS "cntNTordsgfuUqQCx"

enum { most_arguments = 12 };

enum Trait {
  large_counts = 1 << 0, /* a _c form */
  needs_all = 1 << 1,    /* watch_all, unless it has a count and moves no data */
  same_ranks = 1 << 2,   /* the new communicator is a duplicate */
  only_looks = 1 << 3,   /* the message stays where it is */
  never_blocks = 1 << 4,
  any_request = 1 << 5,   /* one of its requests is enough to end it */
  ends_handles = 1 << 6,  /* must be seen whoever calls it, since handles are used again */
  has_callbacks = 1 << 7, /* runs the program's attribute callbacks */
};

struct MpiCall;

struct Function {
  const char* name; /* follows "MPI_" */
  char operation[sizeof((struct WatchCall*)0)->operation];
  const char* letters;
  int (*watch)(struct MpiCall* call); /* makes the real call */
  unsigned traits;
  void (*wrapper)(void);
  uintptr_t real;
  bool is_left_alone;
  int8_t position[roles]; /* among the arguments, or -1 */
};

extern struct Function functions[];
extern const int function_count;

struct MpiCall {
  const struct Function* function;
  bool is_mpis_own;
  Word arguments[most_arguments];
};

/* Fills in each function's positions. */
void prepare_functions(void);

static inline bool has_trait(const struct MpiCall* call, enum Trait trait) {
  return (call->function->traits & trait) != 0;
}

static inline bool has_argument(const struct MpiCall* call, enum Role role) {
  return call->function->position[role] >= 0;
}

static inline Word argument(const struct MpiCall* call, enum Role role) {
  return call->arguments[call->function->position[role]];
}

static inline void* pointer_argument(const struct MpiCall* call, enum Role role) {
  return as_pointer(argument(call, role));
}

/* On x86-64 and aarch64 each argument takes one word, and a function ignores any extra ones. */
static inline int call_real(const struct MpiCall* call) {
  int (*const real)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) =
      as_pointer(call->function->real);
  const Word* const a = call->arguments;
  return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
}

/* Where the caller ignores the status, MPI fills in `spare`. */
static inline void ask_for_status(struct MpiCall* call, int* spare) {
  Word* const status = &call->arguments[call->function->position[role_status]];
  if (*status == abi.status_ignore) *status = (Word)spare;
}
