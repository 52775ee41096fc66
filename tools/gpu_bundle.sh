#!/usr/bin/env bash
# Packs the GPU tests and the command, with every library but CUDA's, for a machine that has a GPU
# and no network or Bazel. docs/gpu.md says how to use the archive. What is opened at first use, the
# Arrow module and libcurl, is left out to keep within the limit on its size.
#
# Usage: tools/gpu_bundle.sh [ARCHIVE]    (default: bazel-bin/shardwright-gpu.tar.xz)
set -euo pipefail

readonly MAX_BYTES=$((64 << 20))

root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
archive="$(realpath --canonicalize-missing --no-symlinks "${1:-${root}/bazel-bin/shardwright-gpu.tar.xz}")"
cd "${root}"
prefix="$(tools/environment.sh environment.yml)"

SHARDWRIGHT_CUDA=1 ./bazelw build //:shardwright //bench:kernels //tests/cuda:gpu_test

staging="$(mktemp -d)"
trap 'rm -rf "${staging}"' EXIT
bundle="${staging}/shardwright-gpu"
install -D -t "${bundle}/bin" bazel-bin/{shardwright,bench/kernels,tests/cuda/gpu_test}
install -t "${bundle}" tools/gpu/{run,stages}.sh
cp tools/gpu/benchmark.yaml "${bundle}"
cp -r --parents tests/parity/fixture bench/{gpu.sh,*.py,*.yaml} "${bundle}"
cat docs/*.md ir/*.cc passes/*/*.cc >"${bundle}/text.txt"
# Samples of 20 to 919 bytes, with nothing in them that JSON would have to escape.
tr -cs 'a-zA-Z0-9.,' ' ' <"${bundle}/text.txt" | awk '{
  for (i = 0; i < 200; ++i) print "{\"text\": \"" substr($0, 1000 * i + 1, 20 + i * 337 % 900) "\"}"
}' >"${bundle}/samples.jsonl"

mkdir "${bundle}/lib"
ldd "${bundle}"/bin/* | awk -v prefix="${prefix}/" 'index($3, prefix) == 1 { print $3 }' |
  sort -u | xargs -d '\n' cp --dereference -t "${bundle}/lib"
"${prefix}/bin/x86_64-conda-linux-gnu-strip" --strip-debug "${bundle}"/lib/*

tar -C "${staging}" -c shardwright-gpu | xz -T0 -3 >"${staging}/archive"
bytes="$(stat -c %s "${staging}/archive")"
if ((bytes > MAX_BYTES)); then
  echo "error: the archive has ${bytes} bytes, and the limit is ${MAX_BYTES}" >&2
  exit 1
fi
install -D -m 644 "${staging}/archive" "${archive}"
echo "${archive} ($((bytes >> 20)) MiB)"
