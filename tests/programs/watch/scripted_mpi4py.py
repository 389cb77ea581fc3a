"""An ordinary mpi4py program, which importing initialises and exiting finalises."""

import numpy as np
from mpi4py import MPI
from script import Script


class Mpi4py(Script):
    def init(self):
        pass

    def finalize(self):
        pass

    def barrier(self):
        MPI.COMM_WORLD.Barrier()

    def allreduce(self):
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, np.ones(self.number, np.float32))


Mpi4py().run()
