#!/usr/bin/env bash
# Builds Shardwright and times it beside PyTorch on the CPU workload. See docs/performance.md.
#
# Usage: bench/cpu.sh [--rounds N] [--steps N] [key=value ...]
set -euo pipefail

root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
(cd "${root}" && ./bazelw build //:shardwright >&2)
prefix="$("${root}/tools/environment.sh" "${root}/bench/environment.yml")"
exec "${prefix}/bin/python" "${root}/bench/compare.py" "$@"
