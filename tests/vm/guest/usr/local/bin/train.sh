#!/bin/sh
# train.sh NAME: says that it runs, and then waits to be told its exit status.
name=$SLURM_JOB_ID.$1
touch "$name.runs"
until [ -s "$name.end" ]; do sleep 0.5; done
exit "$(cat "$name.end")"
