#!/usr/bin/env bash
# Times Shardwright beside PyTorch on one GPU, for both GPU workloads. See docs/performance.md.
# python3 must have PyTorch for CUDA, transformers and PyYAML.
#
# Usage: bench/gpu.sh [--rounds N] [--steps N] [--only A,B] [--program FILE] [key=value ...]
set -euo pipefail

bench="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
status=0
for workload in gpt2-124m qwen2.5-0.5b; do
  python3 "${bench}/compare.py" "${bench}/${workload}.yaml" --rounds 2 --steps 3 "$@" || status=$?
done
exit "${status}"
