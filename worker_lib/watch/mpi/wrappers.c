/* One wrapper for each row of function_table.h. */
#include <string.h>

#include "calls.h"
#include "process.h"

/* Whether this thread is in a call that runs attribute callbacks. */
static _Thread_local bool runs_callbacks;

/* MPI-IO is built on MPI's public functions, and which of those calls we see can depend on timing.
 * A tail call from one of MPI's functions to another seems to come from us, and one from the
 * program's callback seems to come from MPI. */
static bool is_mpis_own(uintptr_t caller) {
  return (object_contains(&process.library, caller) || object_contains(&process.ours, caller)) &&
         !runs_callbacks;
}

__attribute__((noinline)) static int enter(struct MpiCall* call, uintptr_t caller) {
  int (*const watch)(struct MpiCall*) = call->function->watch;
  call->is_mpis_own = is_mpis_own(caller);
  if (call->is_mpis_own && !has_trait(call, ends_handles)) return call_real(call);
  const enum Phase phase = __atomic_load_n(&process.phase, __ATOMIC_ACQUIRE);
  if (phase != phase_watching && (phase == phase_off || !begin_watching())) return call_real(call);
  if (!has_trait(call, has_callbacks)) return watch(call);
  const bool ran_callbacks = runs_callbacks;
  runs_callbacks = true;
  const int result = watch(call);
  runs_callbacks = ran_callbacks;
  return result;
}

#define EACH_1(f) f(0)
#define EACH_2(f) EACH_1(f), f(1)
#define EACH_3(f) EACH_2(f), f(2)
#define EACH_4(f) EACH_3(f), f(3)
#define EACH_5(f) EACH_4(f), f(4)
#define EACH_6(f) EACH_5(f), f(5)
#define EACH_7(f) EACH_6(f), f(6)
#define EACH_8(f) EACH_7(f), f(7)
#define EACH_9(f) EACH_8(f), f(8)
#define EACH_10(f) EACH_9(f), f(9)
#define EACH_11(f) EACH_10(f), f(10)
#define EACH_12(f) EACH_11(f), f(11)
#define EACH_0(f) EACH_1(f) /* a register that means nothing */
#define PARAMETER(index) Word a##index
#define STORE(index) call.arguments[index] = a##index

enum {
#define ONE(name, ...) index_of_##name,
#include "function_table.h"
};

/* Stack traces show these names. Clearing the other arguments would take longer than all else. */
#define ONE(name, operation, arity, ...)                         \
  static int xrun_MPI_##name(EACH_##arity(PARAMETER)) {          \
    struct MpiCall call;                                         \
    call.function = &functions[index_of_##name];                 \
    EACH_##arity(STORE);                                         \
    return enter(&call, (uintptr_t)__builtin_return_address(0)); \
  }
#include "function_table.h"

struct Function functions[] = {
#define ONE(name, operation, arity, letters, watch, traits) \
  {#name, operation, letters, watch, traits, (void (*)(void))xrun_MPI_##name},
#include "function_table.h"
};
const int function_count = sizeof functions / sizeof *functions;

void prepare_functions(void) {
  for (struct Function* each = functions; each < functions + function_count; ++each) {
    for (int role = 0; role < roles; ++role) {
      const char* const letter = strchr(each->letters, ROLE_LETTERS[role]);
      each->position[role] = (int8_t)(letter == NULL ? -1 : letter - each->letters);
    }
  }
}
