"""An ordinary Horovod program."""

import horovod.torch as hvd
import torch
from script import Script


class Horovod(Script):
    def init(self):
        hvd.init()

    def finalize(self):
        hvd.shutdown()

    def allreduce(self):
        hvd.allreduce(torch.ones(self.number), op=hvd.Sum)


Horovod().run()
