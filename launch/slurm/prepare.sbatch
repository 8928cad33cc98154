#!/bin/bash
# Makes the shards and the initial tables on a CPU node. It takes the arguments of `textent train`.
#SBATCH --job-name=textent-prepare
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=08:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec textent train "$@" --prepare-only
