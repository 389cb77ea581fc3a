#include "rendezvous/client/interruption.hpp"

#include <atomic>
#include <thread>

namespace xrun {
namespace {

std::atomic<int (*)()> interrupt_check = nullptr;
thread_local int reasons_not_to_check = 0;
thread_local Clock::time_point last_interrupt_check;

}  // namespace

void set_interrupt_check(int (*check)()) { interrupt_check = check; }

void check_for_interruption() {
  int (*const check)() = interrupt_check;
  if (check == nullptr || reasons_not_to_check > 0) return;
  // A check may be dear: Python's must take the interpreter's lock.
  const Clock::time_point now = Clock::now();
  if (now - last_interrupt_check < interruption_slice * 3 / 4) return;
  last_interrupt_check = now;
  const Uninterrupted not_from_within;
  if (check() != 0) throw Interrupted();
}

Uninterrupted::Uninterrupted() { ++reasons_not_to_check; }
Uninterrupted::~Uninterrupted() { --reasons_not_to_check; }

void sleep_interruptibly(Duration time) {
  wait_interruptibly(time, [](Duration slice) {
    std::this_thread::sleep_for(slice);
    return false;
  });
}

}  // namespace xrun
