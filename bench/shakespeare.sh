#!/usr/bin/env bash
# Trains a small Llama on tinyshakespeare in fp32 and in bf16, and fails unless both validation
# losses are under the limit. See docs/performance.md.
#
# Usage: bench/shakespeare.sh TINYSHAKESPEARE.txt [key=value ...]
set -euo pipefail

readonly LIMIT=2.10

if (($# == 0)); then
  echo "usage: $0 TINYSHAKESPEARE.txt [key=value ...]" >&2
  exit 2
fi
root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
(cd "${root}" && ./bazelw build //:shardwright >&2)
runs="$(mktemp -d)"
trap 'rm -rf "${runs}"' EXIT

status=0
for precision in fp32 bf16; do
  SECONDS=0
  "${root}/bazel-bin/shardwright" train "${root}/bench/shakespeare.yaml" "data.train=$1" \
    "precision.compute=${precision}" "output.dir=${runs}/${precision}" "${@:2}" >&2
  loss="$(sed -nE '$s/.*"validation_loss": ?([0-9.e+-]+).*/\1/p' "${runs}/${precision}/metrics.jsonl")"
  verdict="under"
  if ! awk -v loss="${loss}" -v limit="${LIMIT}" 'BEGIN { exit !(loss != "" && loss < limit) }'; then
    verdict="NOT under"
    status=1
  fi
  echo "${precision}: validation loss ${loss:-missing}, ${verdict} ${LIMIT}, in ${SECONDS} s"
done
exit "${status}"
