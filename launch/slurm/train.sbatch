#!/bin/bash
# Trains on GPUs, and goes back into the queue when its time is up. Submit it from the checkout, in its environment:
#   prepared=$(sbatch --parsable launch/slurm/prepare.sbatch CORPUS --out MODEL)
#   sbatch --dependency=afterok:$prepared launch/slurm/train.sbatch CORPUS --out MODEL
#SBATCH --job-name=textent-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Only the first leg may discard checkpoints. Later ones go on from this job's own.
arguments=()
for argument in "$@"; do
    if [ "$argument" != --restart ] || [ "${SLURM_RESTART_COUNT:-0}" -eq 0 ]; then
        arguments+=("$argument")
    fi
done

# --wait ends a stalled rank once the others have left.
srun --wait=120 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" python launch/train.py "${arguments[@]}"
status=$?
# The ranks had the SIGTERM of --signal, and saved.
if [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
