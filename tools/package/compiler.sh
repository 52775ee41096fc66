#!/usr/bin/env bash
# Prints the compiler that the checks of packaging use, installing it if need be.
#
# Usage: compiler.sh gcc|g++
set -euo pipefail

package="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")"
prefix="$("${package}/../environment.sh" "${package}/compiler-environment.yml")"
echo "${prefix}/bin/x86_64-conda-linux-gnu-$1"
