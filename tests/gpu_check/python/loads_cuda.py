"""For --preload. Loading the driver is safe before a fork, as long as CUDA is not started."""

import ctypes

import libraries  # noqa: F401 (by this a rank knows that it was forked)

DRIVER = ctypes.CDLL("libcuda.so.1")
