#!/usr/bin/env bash
# With the project's environment active, in a folder that every node sees:
#   sbatch cluster/slurm/several_nodes.sbatch python jobs/phase.py CONFIG --out DIR
# Flags before the script's name override the lines below. Any bec-ray command can follow it.
#SBATCH --job-name=bec-ray
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
: "${1:?Give the command to run, after the name of this script.}"

# Shortly before its time is up the job goes back into the queue, and then resumes.
trap 'scontrol requeue "$SLURM_JOB_ID"; wait' USR1

# The first task is the head, and runs the command. The others find it through this file, which
# holds this job's own token and ports. A lost worker does not end the job.
file=$PWD/ray-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}.env
# shellcheck disable=SC2016  # each node expands these for itself
node='exec bec-ray cluster --rank "$SLURM_PROCID" --host "$SLURMD_NODENAME" "$@"'
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 --wait=0 \
  bash -c "$node" node "$file" --nodes "$SLURM_JOB_NUM_NODES" -- "$@" &
wait $!
