#!/usr/bin/env bash
# The stages of the GPU bundle. run.sh starts this in the bundle's folder, under a time limit.
#
# Usage: stages.sh STAGE FOLDER [OPTION...]
#
# A stage keeps its files in FOLDER, and passes the options on to the programs that it runs.
set -euo pipefail

readonly stage="$1" folder="$2" options=("${@:3}")
readonly all_gpus="${CUDA_VISIBLE_DEVICES:-0}"
readonly first_gpu="${all_gpus%%,*}"

# Usage: train NAME [key=value ...]. Fails on a warning too, which means a fallback.
train() {
  bin/shardwright train benchmark.yaml "output.dir=${folder}/$1" "${@:2}" "${options[@]}" 2>&1 |
    tee "${folder}/$1.log" && ! grep -q '^warning' "${folder}/$1.log"
}

losses() { sed -E 's/.*"loss": ?([^,]+),.*/\1/' "${folder}/$1/metrics.jsonl"; }

# Usage: compare_losses NAME NAME TOLERANCE
compare_losses() {
  paste <(losses "$1") <(losses "$2") | awk -v tolerance="$3" '
    { print }
    NF != 2 || !(($1 - $2) ^ 2 <= (tolerance * $1) ^ 2) { bad = 1 }
    END { exit bad || NR == 0 }'
}

# Whether the product works on this card: each kernel on small cases, then a few steps of plain
# and of packed data in bf16, against the CPU in fp32.
stage_smoke() {
  local small=(model.config.num_hidden_layers=2 batch.global=4 batch.micro=auto steps=4 ranks=1)
  bin/shardwright doctor --device cuda --quick
  for data in text.txt samples.jsonl; do
    train "gpu-${data}" "${small[@]}" "data.train=${data}"
    train "cpu-${data}" "${small[@]}" "data.train=${data}" device=cpu
    compare_losses "cpu-${data}" "gpu-${data}" 0.004
  done
}

# Most of the tests' time goes into compiling cuDNN's kernels, so several processes share them.
stage_tests() {
  local shards=8 shard status=0 jobs=()
  for ((shard = 0; shard < shards; ++shard)); do
    bin/gpu_test --durations yes --shard-count "${shards}" --shard-index "${shard}" \
      --allow-running-no-tests "${options[@]}" >"${folder}/shard-${shard}.log" 2>&1 &
    jobs+=($!)
  done
  for shard in "${!jobs[@]}"; do
    wait "${jobs[shard]}" || status=1
    cat "${folder}/shard-${shard}.log"
  done
  # These need the GPU to themselves.
  ((${#options[@]})) || bin/gpu_test '[hardware]' || status=1
  return "${status}"
}

stage_kernels() { bin/kernels "${options[@]}"; }

stage_finetune() {
  bench/gpu.sh smollm2-packed --only ours,compile --program bin/shardwright "${options[@]}"
}

# A stage that is named after a workload calibrates for it, and times it beside torch.compile.
table_row() {
  bench/gpu.sh "${stage}" --program bin/shardwright --keep "${folder}" "${options[@]}" |
    tee "${folder}/table.md"
}

stage_benchmark() {
  train one-rank ranks=1
  train two-ranks ranks=2 sharding.stage=3
}

# Llama-3-8B's shape, whose 135 GiB of state and gradients are more than an H100 holds.
stage_offload() {
  train offload ranks=1 steps=4 batch.global=8 batch.micro=1 data.sequence_length=2048 \
    model.config.{vocab_size=128256,hidden_size=4096,intermediate_size=14336} \
    model.config.{num_hidden_layers=32,num_attention_heads=32,num_key_value_heads=8}
}

# LoRA on the same shape. It prints the plan's rate, and then that of the steps after the second.
stage_lora() {
  local config=(bench/llama-3-8b-lora.yaml data.train=text.txt data.tokenizer=bytes device=cuda
    "output.dir=${folder}/lora" "${options[@]}")
  bin/shardwright plan "${config[@]}"
  bin/shardwright train "${config[@]}" 2>&1 | tee "${folder}/lora.log"
  sed -E 's/.*"tokens": ?([^,]+),.*"seconds": ?([^,]+),.*/\1 \2/' "${folder}/lora/metrics.jsonl" |
    awk 'NR > 2 { tokens += $1; seconds += $2 }
      END { printf "lora: %.0f tokens/s; the target on an H100 is 13000\n", tokens / seconds }'
  ! grep -q '^warning' "${folder}/lora.log"
}

readonly SMALL=(model.config.num_hidden_layers=2 sharding.stage=3 precision.compute=fp32
  batch.global=8 batch.micro=2 data.sequence_length=256 memory.device=8GiB)

# Usage: start_rank RANK NAME [key=value ...]. Starts one of two ranks as torchrun would. NCCL
# refuses two ranks on one card, unless it takes them for two hosts.
start_rank() {
  CUDA_VISIBLE_DEVICES="${first_gpu}" NCCL_HOSTID="host-$1" NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 \
    TORCHELASTIC_RUN_ID="$$" WORLD_SIZE=2 RANK="$1" LOCAL_RANK="$1" \
    bin/shardwright train benchmark.yaml "output.dir=${folder}/$2" "${SMALL[@]}" "${@:3}" "${options[@]}" &
}

stage_processes() {
  local first second status=0
  CUDA_VISIBLE_DEVICES="${first_gpu}" train threads "${SMALL[@]}" ranks=2
  start_rank 0 processes timeout=60 && first=$!
  start_rank 1 processes timeout=60 && second=$!
  wait "${first}" || status=$?
  wait "${second}"
  ((status == 0))
  compare_losses threads processes 1e-4

  start_rank 0 stopped timeout=10 steps=1000000 && first=$!
  start_rank 1 stopped timeout=10 steps=1000000 && second=$!
  while [[ ! -s "${folder}/stopped/metrics.jsonl" ]] && kill -0 "${first}"; do sleep 0.1; done
  kill -STOP "${second}"
  timeout 60 tail --pid="${first}" -f /dev/null || kill -KILL "${first}"
  wait "${first}" || status=$?
  kill -KILL "${second}"
  [[ -s "${folder}/stopped/metrics.jsonl" ]] && ((status == 1))
}

# Usage: sanitize TAGS [FLAG...]. Options replace the tags. NCCL's and cuDNN's own kernels and
# probing calls are not ours to check, so this sees one GPU and leaves them out.
sanitize() {
  CUDA_VISIBLE_DEVICES="${first_gpu}" compute-sanitizer --tool "${stage}" --error-exitcode 1 \
    "${@:2}" bin/gpu_test "${options[@]:-$1}"
}
stage_memcheck() { sanitize '[device],[kernels],[comm]~[nccl],[training]'; }
stage_initcheck() { sanitize '[kernels],[training]'; }
stage_racecheck() { sanitize '[kernels]' --kernel-name kns=shardwright; }
stage_synccheck() { sanitize '[kernels]' --kernel-name kns=shardwright; }

if declare -F "stage_${stage}" >/dev/null; then "stage_${stage}"; else table_row; fi
