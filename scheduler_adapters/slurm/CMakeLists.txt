xrun_add_room(
  SOURCES allocation.cpp ending.cpp extra_launchers.cpp listing.cpp slurm.cpp squeue.cpp srun.cpp
    srun_arguments.cpp srun_starter.cpp standing.cpp variables.cpp
  USES scheduler_adapters/interface)
