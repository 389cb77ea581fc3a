// Real allreduces among all ranks, checked and timed.
#pragma once

namespace xrun::doctor {

void probe_allreduce();

}  // namespace xrun::doctor
