#!/bin/bash
# Runs a command that resumes from its own latest checkpoint, and keeps it going when a GPU fails:
# at once on a spare node of the allocation and, when no spare is left, by a requeue.
#
#   sbatch --nodes=17 --gpus-per-node=8 retry.sbatch python train.py --resume
#
#SBATCH --gpuvet-requeue
#SBATCH --open-mode=append

spares=${SPARES:-1}
nodes=$((SLURM_JOB_NUM_NODES - spares))
bad=$(gpuvet job "$SLURM_JOB_ID" --bad-nodes) # After a requeue, the earlier runs' nodes.

while true; do
    srun --gpuvet=strict --kill-on-bad-exit --nodes="$nodes" --ntasks="$nodes" \
        ${bad:+"--exclude=$bad"} "$@" && exit 0
    status=$?

    # If no further node has failed, another try would end the same way. The epilog then requeues
    # the job, but only if hardware hit it.
    known=$bad
    bad=$(gpuvet job "$SLURM_JOB_ID" --bad-nodes) || exit "$status"
    [ "$bad" != "$known" ] || exit "$status"
    echo "Trying again without $bad."
done
