#!/usr/bin/env bash
# With the project's environment active:
#   sbatch cluster/slurm/one_node.sbatch python jobs/phase.py jobs/configs/phase_paper.toml --out DIR
# Flags before the script's name override the lines below. Any bec-ray command can follow it.
#SBATCH --job-name=bec-ray
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
: "${1:?Give the command to run, after the name of this script.}"

# Shortly before its time is up the job goes back into the queue, and then resumes.
trap 'scontrol requeue "$SLURM_JOB_ID"; wait' USR1

# An embedded Ray takes this allocation's cores and memory, and ports of its own.
RAY_ADDRESS=local srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@" &
wait $!
