#pragma once

#include "common/os/environment.hpp"

namespace xrun {

// Removes what leads an MPI library to another launcher, or describes that launcher's job. It may
// come from a site's modules, or from the srun or mpirun that started xrun. Tuning is left alone.
void forget_other_mpi_launchers(Environment& environment, int nodes);

}  // namespace xrun
