#!/usr/bin/env bash
# Builds Shardwright and times it beside its peers on a CPU workload. See docs/performance.md.
#
# Usage: bench/cpu.sh [cpu|cpu-smollm2|cpu-experts|cpu-qwen3.5] [--rounds N] [--steps N]
#                     [--only A,B] [--program FILE] [key=value ...]
set -euo pipefail

bench="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
workload=cpu
if (($#)) && [[ "$1" != -* && "$1" != *=* ]]; then
  workload="$1"
  shift
fi
prefix="$("${bench}/../tools/environment.sh" "${bench}/environment.yml")"
PATH="${prefix}/bin:${PATH}" exec python "${bench}/compare.py" "${bench}/${workload}.yaml" "$@"
