#!/usr/bin/env bash
# Checks the README and docs/ against the product. See docs/development.md.
set -euo pipefail

cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
./bazelw build //:shardwright //examples:all
exec "$(tools/environment.sh tools/lint-environment.yml)/bin/python" tests/docs/check_manual.py "$@"
