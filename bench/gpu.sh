#!/usr/bin/env bash
# Times Shardwright beside PyTorch on one GPU. See docs/performance.md.
# python3 must have PyTorch for CUDA, transformers and PyYAML.
#
# Usage: bench/gpu.sh [WORKLOAD...] [--steps N] [--only A,B] [--program FILE] [--model FOLDER]
#                     [key=value ...]
#
# With no workload, it runs all those of gpu_table.py. A packed one goes to compare.py.
set -euo pipefail

bench="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
packed=() table=()
while (($#)) && [[ "$1" != -* && "$1" != *=* ]]; do
  if [[ "$1" == *-packed ]]; then packed+=("$1"); else table+=("$1"); fi
  shift
done

status=0
for workload in "${packed[@]}"; do
  # Packed steps are short and differ in size, so more of them are timed.
  python3 "${bench}/compare.py" "${bench}/${workload}.yaml" --rounds 1 --steps 30 "$@" || status=$?
done
if ((${#table[@]} || !${#packed[@]})); then
  python3 "${bench}/gpu_table.py" "${table[@]}" "$@" || status=$?
fi
exit "${status}"
