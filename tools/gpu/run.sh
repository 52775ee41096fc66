#!/usr/bin/env bash
# Runs the bundle of tools/gpu_bundle.sh, from wherever it was unpacked.
#
# Usage: run.sh [--limit SECONDS] [STAGE...] [-- OPTION...]    (default: all of STAGES below)
#
# Each stage is stopped at its limit, gets the options, and leaves $LOGS/STAGE.tar.gz (default: logs/
# in the bundle) with its output and its result. Every stage runs even if an earlier one fails. The
# status is 0 if all passed, 1 if any failed, and 2 if there is no GPU or the usage is wrong.
set -euo pipefail

# Each row of the table of speeds is a stage, and `peers` stands for all of them.
readonly TABLE=(gpt2-124m qwen2.5-0.5b qwen2.5-0.5b-fp8 qwen2.5-7b qwen2.5-7b-fp8
  qwen3-30b-a3b-8-layers)
readonly STAGES=(smoke tests kernels finetune "${TABLE[@]}" benchmark processes offload lora
  memcheck racecheck initcheck synccheck)
# With the time to stop a stage and pack its logs, these are 3 and 8 minutes.
readonly SMOKE_SECONDS=165 STAGE_SECONDS=465

refuse() {
  echo "error: $*" >&2
  exit 2
}

stages=() limit=""
while (($#)) && [[ "$1" != -- ]]; do
  if [[ "$1" == --limit ]]; then
    [[ "${2:-}" =~ ^[1-9][0-9]*$ ]] || refuse "--limit takes a number of seconds"
    limit="$2"
    shift
  elif [[ "$1" == peers ]]; then
    stages+=("${TABLE[@]}")
  elif [[ "$1" =~ ^[a-z0-9.-]+$ && " ${STAGES[*]} " == *" $1 "* ]]; then
    stages+=("$1")
  else
    refuse "there is no stage '$1'; choose from ${STAGES[*]} peers"
  fi
  shift
done
options=("${@:2}")
((${#stages[@]})) || stages=("${STAGES[@]}")

bundle="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
logs="$(realpath --canonicalize-missing "${LOGS:-${bundle}/logs}")"
cd "${bundle}"

# On many machines NVIDIA's libraries exist only inside PyTorch's wheels.
wheel_libraries() {
  python3 -c '
import glob, sys
for folder in sys.path:
    for lib in glob.glob(folder + "/nvidia/*/lib"):
        print(":" + lib, end="")' 2>/dev/null || true
}
LD_LIBRARY_PATH="${bundle}/lib${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}$(wheel_libraries)"
export LD_LIBRARY_PATH
export PATH="${PATH}:${CUDA_HOME:-/usr/local/cuda}/bin"

# Without a GPU the tests would only skip.
gpus="$(nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader)" ||
  refuse "nvidia-smi finds no GPU"

mkdir -p "${logs}"
scratch="$(mktemp --directory)"
trap 'rm -rf "${scratch}"' EXIT

status=0
results=()
for stage in "${stages[@]}"; do
  folder="${scratch}/${stage}" start="${SECONDS}" code=0
  mkdir -p "${folder}"
  if [[ "${stage}" == smoke ]]; then seconds="${SMOKE_SECONDS}"; else seconds="${STAGE_SECONDS}"; fi
  timeout --kill-after=5 "${limit:-${seconds}}" ./stages.sh "${stage}" "${folder}" "${options[@]}" 2>&1 |
    tee "${folder}/output.log" || code=$?
  case "${code}" in
    0) result=passed ;;
    124 | 137) result="FAILED, stopped at its limit or killed," status=1 ;;
    *) result=FAILED status=1 ;;
  esac
  results+=("${stage}: ${result} after $((SECONDS - start)) s")
  printf '%s\n' "${results[-1]}" "options: ${options[*]}" "${gpus}" >"${folder}/result.txt"
  tar -C "${scratch}" -czf "${logs}/${stage}.tar.gz" "${stage}"
done
# The stages' rows, under one heading.
for stage in "${stages[@]}"; do
  [[ ! -f "${scratch}/${stage}/table.md" ]] || cat "${scratch}/${stage}/table.md"
done | awk '!seen[$0]++'
printf '%s\n' "${results[@]}"
exit "${status}"
