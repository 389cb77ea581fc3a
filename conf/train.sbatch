#!/bin/bash
# Submit with `sbatch train.sbatch`, from a shell that has xrun in its PATH.
#SBATCH --job-name=train
#SBATCH --output=train.log
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10

# One rank for each task. Do not put srun in front.
xrun train

# To go on past --time, add `#SBATCH --requeue --open-mode=append` above, and use this instead:
# exec xrun --checkpoint-signal USR1@2m --requeue train --checkpoint state
