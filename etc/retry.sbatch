#!/bin/bash
# Runs a command that resumes from its own latest checkpoint, and keeps it going when a GPU fails:
# at once on a spare node of the allocation and, when no spare is left, by a requeue.
#
#   sbatch --nodes=17 --gpus-per-node=8 retry.sbatch python train.py --resume
#
#SBATCH --gpuvet-requeue
#SBATCH --open-mode=append

exec gpuvet retry --spares "${SPARES:-1}" --ntasks-per-node=1 --gpuvet=strict --kill-on-bad-exit -- "$@"
