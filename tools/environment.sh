#!/usr/bin/env bash
# Prints the prefix of the conda-forge environment that a file describes, creating it if need be.
#
# Usage: tools/environment.sh ENVIRONMENT.yml
#
# Environments live in $SHARDWRIGHT_CACHE (default ~/.cache/shardwright) and are named by the hash
# of their file, so checkouts share them and a changed pin never alters one that is in use.
set -euo pipefail

readonly MICROMAMBA_VERSION=2.9.0-0
readonly MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
readonly MICROMAMBA_RELEASES=https://github.com/mamba-org/micromamba-releases/releases/download
readonly CACHE="${SHARDWRIGHT_CACHE:-${XDG_CACHE_HOME:-${HOME}/.cache}/shardwright}"

fail() {
  echo "error: $*" >&2
  exit 1
}

# Prints the path of a verified micromamba binary.
fetch_micromamba() {
  local url="${MICROMAMBA_RELEASES}/${MICROMAMBA_VERSION}/micromamba-linux-64"
  local binary="${CACHE}/micromamba-${MICROMAMBA_VERSION}/micromamba"
  if [[ ! -x "${binary}" ]]; then
    echo "Fetching ${url}" >&2
    mkdir -p "$(dirname "${binary}")"
    if command -v curl >/dev/null; then
      curl --fail --silent --show-error --location --output "${binary}.part" "${url}"
    else
      wget --quiet --output-document="${binary}.part" "${url}"
    fi || fail "cannot download ${url}; install micromamba, mamba or conda and run this again"
    if ! sha256sum --check --status <<<"${MICROMAMBA_SHA256}  ${binary}.part"; then
      rm -f "${binary}.part"
      fail "${url} does not have the checksum ${MICROMAMBA_SHA256}"
    fi
    chmod +x "${binary}.part"
    mv "${binary}.part" "${binary}"
  fi
  echo "${binary}"
}

create() {
  local file="$1" prefix="$2" tool
  tool="$(type -P micromamba || type -P mamba || type -P conda || fetch_micromamba)"
  echo "Creating ${prefix} from ${file}. This happens once." >&2
  rm -rf "${prefix}" # What an interrupted attempt left.
  if [[ "$(basename "${tool}")" == micromamba ]]; then
    MAMBA_ROOT_PREFIX="${MAMBA_ROOT_PREFIX:-${CACHE}/mamba}" \
      "${tool}" create --yes --quiet --prefix "${prefix}" --file "${file}"
  else
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "${tool}" env create --quiet --prefix "${prefix}" --file "${file}"
  fi >&2 || fail "${tool} could not create the environment of ${file}"
  touch "${prefix}/.complete"
}

main() {
  [[ $# -eq 1 && -f "$1" ]] || fail "usage: $0 ENVIRONMENT.yml"
  [[ "$(uname -sm)" == "Linux x86_64" ]] || fail "Shardwright builds on Linux x86_64, not on $(uname -sm)"
  local prefix
  prefix="${CACHE}/env-$(sha256sum <"$1" | cut -c1-12)"
  if [[ ! -e "${prefix}/.complete" ]]; then
    mkdir -p "${CACHE}"
    exec 9>"${CACHE}/environment.lock"
    flock 9
    [[ -e "${prefix}/.complete" ]] || create "$1" "${prefix}"
  fi
  echo "${prefix}"
}

main "$@"
