#!/bin/bash
# UNTESTED. A run of 64 shards under Slurm. Submit it again to resume it.
# Activate an environment with flemingviot and Ray that every node can see, then use sbatch.
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=16 --time=04:00:00
set -euo pipefail

# Ray listens on the cluster's network. The token keeps its other users out.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0
head=$(hostname)  # Slurm runs this script on the first node.
export RAY_ADDRESS=$head:6379
# srun may not inherit --cpus-per-task from sbatch, and would then hold each Ray to one core.
step=(srun --cpus-per-task="$SLURM_CPUS_PER_TASK")
start=(ray start --block --num-cpus "$SLURM_CPUS_PER_TASK")

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" "${start[@]}" --head --port 6379 &
timeout 300 sh -c 'until ray status > /dev/null 2>&1; do sleep 1; done'
others=$((SLURM_JOB_NUM_NODES - 1))
if [ "$others" -gt 0 ]; then
    "${step[@]}" --nodes=$others --ntasks=$others --exclude="$head" \
        "${start[@]}" --address "$RAY_ADDRESS" &
fi

# A run takes the cores that are there when it starts, so wait for all of them.
timeout 300 python -c '
import sys, time, ray
ray.init()
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
' "$SLURM_JOB_NUM_NODES"

if [ -e run.zarr ]; then
    flemingviot resume run.zarr --ray auto
else
    flemingviot qsd egg-crate --method ins --particles 100000000 --time 100 --replicas 1 \
        --no-check --shards 64 --seed 1 --ray auto --out run.zarr
fi
