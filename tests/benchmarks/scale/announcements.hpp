// What the simulation leaves out of start-up: the root's system calls.
#pragma once

namespace xrun::simulation {

// The CPU time, the kernel's included, in which a real Listener takes and answers so many
// announcements over loopback. Each is answered twice, as if its parent came later.
double cpu_seconds_for_announcements(int count);

}  // namespace xrun::simulation
