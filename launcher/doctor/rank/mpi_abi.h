/* Puts an MPI library to the recorder's own test, without running any of its code. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum MpiAbi { no_mpi, unknown_mpi_abi, known_mpi_abi };

/* Takes a library that the loader accepts. A binding, such as libmpifort, is no MPI. */
enum MpiAbi find_mpi_abi(int file);

#ifdef __cplusplus
}
#endif
