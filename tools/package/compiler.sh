#!/usr/bin/env bash
# Prints the compiler that the checks of packaging use: the system's if it will do, as a user's is
# not the one that we build with, and otherwise ours.
#
# Usage: compiler.sh gcc|g++
set -euo pipefail

root="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
if type -P g++ >/dev/null && (("$(g++ -dumpversion | cut -d. -f1)" >= 12)); then
  type -P "$1"
else
  echo "$("${root}/tools/environment.sh" "${root}/environment.yml")/bin/x86_64-conda-linux-gnu-$1"
fi
