/* Puts our wrappers underneath both MPI_X and PMPI_X, in a process that has loaded MPI already.
 * Exporting those names instead would fool programs that probe for MPI, take the place of users'
 * PMPI tools, and miss Open MPI's Fortran bindings, which call PMPI_X. */
#pragma once

#include "loaded_object.h"

/* Gives null, or the reason why not. Some calls may then reach the wrappers all the same. */
const char* interpose_wrappers(const struct LoadedObject* library);
