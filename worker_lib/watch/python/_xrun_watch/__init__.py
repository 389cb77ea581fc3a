"""Records what a rank does in PyTorch or Horovod, in the log that its agent reads."""
