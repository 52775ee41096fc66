#!/usr/bin/env bash
# Builds Shardwright and times it beside its peers on the CPU workload. See docs/performance.md.
#
# Usage: bench/cpu.sh [--rounds N] [--steps N] [--only A,B] [key=value ...]
set -euo pipefail

bench="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
prefix="$("${bench}/../tools/environment.sh" "${bench}/environment.yml")"
PATH="${prefix}/bin:${PATH}" exec python "${bench}/compare.py" "${bench}/cpu.yaml" "$@"
