#!/usr/bin/env bash
# Runs the mpiexec of the MPI that ./bazelw builds against.
#
# Usage: tools/mpiexec.sh -n 4 bazel-bin/shardwright train CONFIG
set -euo pipefail

root="$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")"
prefix="${SHARDWRIGHT_MPI:-$("${root}/tools/environment.sh" "${root}/third_party/mpi/environment.yml")}"
if [[ "${prefix}" == 0 ]]; then
  echo "error: SHARDWRIGHT_MPI is 0, so there is no mpiexec; unset it and build again" >&2
  exit 2
fi
# mpiexec would die of a closed pipe or terminal, and kill the ranks before they could save.
trap '' PIPE HUP
exec "${prefix}/bin/mpiexec" "$@"
