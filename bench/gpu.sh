#!/usr/bin/env bash
# Times Shardwright beside PyTorch on one GPU. See docs/performance.md.
# python3 must have PyTorch for CUDA, transformers and PyYAML.
#
# Usage: bench/gpu.sh [WORKLOAD...] [--rounds N] [--steps N] [--only A,B] [--program FILE]
#                     [--model FOLDER] [key=value ...]
set -euo pipefail

bench="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
workloads=()
while (($#)) && [[ "$1" != -* && "$1" != *=* ]]; do
  workloads+=("$1")
  shift
done
((${#workloads[@]})) || workloads=(smollm2-packed gpt2-124m qwen2.5-0.5b)

status=0
for workload in "${workloads[@]}"; do
  # Packed steps are short and differ in size, so more of them are timed.
  if [[ "${workload}" == *-packed ]]; then steps=30; else steps=3; fi
  python3 "${bench}/compare.py" "${bench}/${workload}.yaml" --rounds 1 --steps "${steps}" "$@" ||
    status=$?
done
exit "${status}"
