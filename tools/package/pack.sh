#!/usr/bin/env bash
# Makes the archive of //:package. Bazel runs it among the sources.
#
# Usage: pack.sh ARCHIVE BINARY LIBRARY PACKAGING_FOLDER FILE...
#
# Each FILE is a part of the manual, an example, or a licence of @cuda.
set -euo pipefail

archive="$1" binary="$2" library="$3" packaging="$4"
shift 4
prefix="$(<"${packaging}/prefix")"
version="$(sed -n 's/.*kVersion = "\(.*\)";/\1/p' base/version.h)"

staging="$(mktemp --directory)"
trap 'rm -rf "${staging}"' EXIT
top="${staging}/shardwright"
share="${top}/share/shardwright"
mkdir -p "${top}"/{bin,include,lib/{cmake/Shardwright,pkgconfig}} "${share}"

# Installs a header, and those of ours that it includes.
install_header() {
  local header="$1" next
  [[ ! -e "${top}/include/shardwright/${header}" ]] || return 0
  install -D -m 644 "${header}" "${top}/include/shardwright/${header}"
  while read -r next; do
    install_header "${next}"
  done < <(sed -n 's|^#include "shardwright/\(.*\)".*|\1|p' "${header}")
}
install_header shardwright.h
cp -rL "${prefix}/include/absl" "${top}/include"

install -t "${top}/bin" "${binary}"
install -t "${top}/lib" "${library}"
# All of Abseil, since a program can use no other.
{
  ldd "${binary}" "${library}" | awk -v prefix="${prefix}/" 'index($3, prefix) == 1 { print $3 }'
  printf '%s\n' "${prefix}"/lib/libabsl_*.so.*
} | xargs -d '\n' realpath --no-symlinks | sort -u | xargs -d '\n' install -t "${top}/lib"
"${prefix}/bin/x86_64-conda-linux-gnu-strip" --strip-debug "${top}"/bin/* "${top}"/lib/*.so*
# shellcheck disable=SC2016 # The loader expands it.
"${packaging}/patchelf" --force-rpath --set-rpath '$ORIGIN/../lib' "${top}"/bin/* "${top}"/lib/libshardwright.so

# A program that includes our headers calls Abseil itself, and needs a C++ library as new as ours.
linked=()
for file in "${top}"/lib/lib{absl_*,stdc++*}; do linked+=("$(basename "${file}")"); done
fill() {
  sed -e "s|@VERSION@|${version}|" -e "s|@LIBRARIES@|${linked[*]}|" \
    -e "s|@FLAGS@|${linked[*]/#/-l:}|" "tools/package/$1.in" >"${top}/lib/$2/$1"
}
fill ShardwrightConfig.cmake cmake/Shardwright
fill ShardwrightConfigVersion.cmake cmake/Shardwright
fill shardwright.pc pkgconfig

cp -rL "${packaging}/licenses" "${share}"
for file in "$@"; do
  case "${file}" in
    */licenses/.keep) ;;
    */licenses/*) install -D -m 644 -t "${share}/licenses/nvidia" "${file}" ;;
    *) install -D -m 644 "${file}" "${share}/${file}" ;;
  esac
done

tar -C "${staging}" --sort=name --owner=0 --group=0 --numeric-owner --mode=a+rX,u+w -czf "${archive}" shardwright
