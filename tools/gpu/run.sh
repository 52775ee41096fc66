#!/usr/bin/env bash
# Runs the bundle of tools/gpu_bundle.sh, from wherever it was unpacked.
#
# Usage: run.sh [STAGE...]    (default: all of STAGES below)
#
# Every stage runs even if an earlier one fails. Logs go to $LOGS (default: logs/ in the bundle).
# The status is 0 if all passed, 1 if any failed, and 2 if there is no GPU or no such stage.
set -euo pipefail

readonly STAGES=(tests peers benchmark processes offload memcheck racecheck initcheck synccheck)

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

train() {
  bin/shardwright train benchmark.yaml "$@"
}

benchmark() {
  local name="$1"
  shift
  train "output.dir=${logs}/${name}" "$@" && cat "${logs}/${name}/summary.json"
}

readonly SMALL=(model.config.num_hidden_layers=2 sharding.stage=3 precision.compute=fp32
  batch.global=8 batch.micro=2 data.sequence_length=256 memory.device=8GiB)

# Starts one of two ranks as torchrun would. NCCL refuses two ranks on one card, unless it takes
# them for two hosts.
start_rank() {
  local gpus="${CUDA_VISIBLE_DEVICES:-0}"
  CUDA_VISIBLE_DEVICES="${gpus%%,*}" NCCL_HOSTID="host-$1" NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 \
    TORCHELASTIC_RUN_ID="$$" WORLD_SIZE=2 RANK="$1" LOCAL_RANK="$1" \
    bin/shardwright train benchmark.yaml "${SMALL[@]}" "${@:2}" &
}

losses() { sed -E 's/.*"loss": ?([^,]+),.*/\1/' "$1/metrics.jsonl"; }

two_processes() {
  local first second status=0 gpus="${CUDA_VISIBLE_DEVICES:-0}"
  CUDA_VISIBLE_DEVICES="${gpus%%,*}" train "${SMALL[@]}" ranks=2 "output.dir=${logs}/threads" || return
  start_rank 0 timeout=60 "output.dir=${logs}/processes" && first=$!
  start_rank 1 timeout=60 "output.dir=${logs}/processes" && second=$!
  wait "${first}" || status=$?
  wait "${second}" && ((status == 0)) || return
  paste <(losses "${logs}/threads") <(losses "${logs}/processes") |
    awk '{ print } NF != 2 || ($1 - $2) ^ 2 > (1e-4 * $1) ^ 2 { bad = 1 } END { exit bad }' || return

  rm -rf "${logs}/stopped"
  start_rank 0 timeout=20 steps=1000000 "output.dir=${logs}/stopped" && first=$!
  start_rank 1 timeout=20 steps=1000000 "output.dir=${logs}/stopped" && second=$!
  while [[ ! -s "${logs}/stopped/metrics.jsonl" ]] && kill -0 "${first}"; do sleep 0.1; done
  kill -STOP "${second}"
  timeout 60 tail --pid="${first}" -f /dev/null || kill -KILL "${first}"
  wait "${first}" || status=$?
  kill -KILL "${second}"
  [[ -s "${logs}/stopped/metrics.jsonl" ]] && ((status == 1))
}

# NCCL's own kernels and probing calls are not ours to check, so these see one GPU and leave it out.
sanitize() {
  local tool="$1" tags="$2" gpus="${CUDA_VISIBLE_DEVICES:-0}"
  CUDA_VISIBLE_DEVICES="${gpus%%,*}" compute-sanitizer --tool "${tool}" --error-exitcode 1 \
    "${@:3}" bin/gpu_test "${tags}"
}

run_stage() {
  local ours=(--kernel-name kns=shardwright)
  case "$1" in
    tests) bin/gpu_test --durations yes '*,[hardware]' ;;
    benchmark) benchmark one-rank ranks=1 && benchmark two-ranks ranks=2 sharding.stage=3 ;;
    peers) bench/gpu.sh --program bin/shardwright ;;
    processes) two_processes ;;
    offload)
      # Llama-3-8B's shape, whose 135 GiB of state and gradients are more than an H100 holds.
      benchmark offload ranks=1 steps=4 batch.global=8 batch.micro=1 data.sequence_length=2048 \
        model.config.{vocab_size=128256,hidden_size=4096,intermediate_size=14336} \
        model.config.{num_hidden_layers=32,num_attention_heads=32,num_key_value_heads=8}
      ;;
    memcheck) sanitize memcheck '[device],[kernels],[comm]~[nccl],[training]' ;;
    initcheck) sanitize initcheck '[kernels],[training]' ;;
    racecheck | synccheck) sanitize "$1" '[kernels]' "${ours[@]}" ;;
  esac
}

(($#)) || set -- "${STAGES[@]}"
for stage in "$@"; do
  if [[ " ${STAGES[*]} " != *" ${stage} "* ]]; then
    echo "error: there is no stage '${stage}'; choose from ${STAGES[*]}" >&2
    exit 2
  fi
done

mkdir -p "${logs}"
# The tests would only skip. This ends the run with the reason.
train steps=1 model.config.num_hidden_layers=1 "output.dir=${logs}/first-step" || (($? != 2)) || exit 2
nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv | tee "${logs}/gpus.csv" || true

status=0
results=()
for stage in "$@"; do
  start="${SECONDS}" result=passed
  run_stage "${stage}" 2>&1 | tee "${logs}/${stage}.log" || { result=FAILED status=1; }
  results+=("${stage}: ${result} in $((SECONDS - start)) s")
done
printf '%s\n' "${results[@]}" | tee "${logs}/results.txt"
exit "${status}"
