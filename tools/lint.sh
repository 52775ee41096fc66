#!/usr/bin/env bash
# Runs every linter on the given files and folders, or on the whole repository.
#
# Usage: tools/lint.sh [FILE...]
set -euo pipefail

root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
prefix="$("${root}/tools/environment.sh" "${root}/tools/lint-environment.yml")"
cache="$(dirname "${prefix}")"
export PATH="${prefix}/bin:${PATH}"

paths=()
for path in "$@"; do
  paths+=("$(realpath --canonicalize-existing --relative-to="${root}" "${path}")")
done
cd "${root}"

cpp=() bazel=() shell=() python=()
while IFS= read -r -d '' file; do
  [[ -f "${file}" ]] || continue # Deleted, and not yet committed.
  case "/${file}" in
    *.cc | *.h | *.cu | *.cuh) cpp+=("${file}") ;;
    */BUILD | *.BUILD | */WORKSPACE | *.bzl) bazel+=("${file}") ;;
    *.py) python+=("${file}") ;;
    *) if head -n 1 "${file}" | grep -qaE '^#!.*\b(ba)?sh\b'; then shell+=("${file}"); fi ;;
  esac
done < <(git ls-files -z --cached --others --exclude-standard -- "${paths[@]}")
wait $! # Fails if git did.

failed=()
run() {
  local name="$1"
  shift
  echo "== ${name}"
  "$@" || failed+=("${name}")
}

if ((${#bazel[@]})); then
  run buildifier buildifier -mode=check -lint=warn "${bazel[@]}"
fi
if ((${#shell[@]})); then
  run shellcheck shellcheck "${shell[@]}"
fi
if ((${#python[@]})); then
  run "ruff format" ruff format --no-cache --diff --quiet "${python[@]}"
  run "ruff check" ruff check --no-cache --quiet "${python[@]}"
  run mypy mypy --strict --cache-dir="${cache}/mypy-cache" "${python[@]}"
fi
if ((${#cpp[@]})); then
  run clang-format clang-format --dry-run --Werror "${cpp[@]}"
  (($#)) || cpp=() # With no files named, everything that Bazel compiles.
  run clang-tidy python tools/tidy.py "${cache}/tidy-cache" "${cpp[@]}"
fi

if ((${#failed[@]})); then
  printf 'lint failed: %s\n' "${failed[@]}"
  exit 1
fi
echo "lint passed"
