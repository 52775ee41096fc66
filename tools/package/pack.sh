#!/usr/bin/env bash
# Makes the archive of //:package. Bazel runs it among the sources.
#
# Usage: pack.sh ARCHIVE BINARY LIBRARY ARROW_MODULE PACKAGING_FOLDER FILE...
#
# Each FILE is a part of the manual, an example, or a licence of @arrow, @cuda or @cutlass.
set -euo pipefail

archive="$1" binary="$2" library="$3" module="$4" packaging="$5"
shift 5
prefix="$(<"${packaging}/prefix")"
version="$(sed -n 's/.*kVersion = "\(.*\)";/\1/p' base/version.h)"

fail() {
  echo "error: $*" >&2
  exit 1
}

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
install -t "${top}/lib" "${library}" "${module}"
# The hub's client opens these at first use, so ldd does not list them.
opened=("${prefix}"/lib/lib{curl.so.4,crypto.so.3})
# All of Abseil, since a program can use no other.
{
  ldd "${binary}" "${library}" "${opened[@]}" | awk -v prefix="${prefix}/" 'index($3, prefix) == 1 { print $3 }'
  printf '%s\n' "${prefix}"/lib/libabsl_*.so.* "${opened[@]}"
} | xargs -d '\n' realpath --no-symlinks | sort -u >"${staging}/bundled"
xargs -d '\n' install -t "${top}/lib" <"${staging}/bundled"
"${prefix}/bin/x86_64-conda-linux-gnu-strip" --strip-debug "${top}"/bin/* "${top}"/lib/*.so*
ldd "${module}" | awk '$1 ~ /^lib(arrow|parquet)[.]/ { print $3 }' | xargs -d '\n' install -t "${top}/lib"
# shellcheck disable=SC2016 # The loader expands it.
"${packaging}/patchelf" --force-rpath --set-rpath '$ORIGIN/../lib' "${top}"/bin/* "${top}"/lib/libshardwright*.so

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

# Prints the packages that the bundled libraries, and the code in ours, come from.
bundled_packages() {
  local file
  while read -r file; do
    awk -v file="${file##*/}" '$1 == file { print $2; found = 1 } END { exit !found }' \
      "${packaging}/libraries.txt" || fail "no package owns ${file}, so its licence is unknown"
  done < <(xargs -d '\n' realpath <"${staging}/bundled" && echo libshardwright.so)
}
bundled_packages | sort -u >"${staging}/packages"
install -D -m 644 -t "${share}/licenses" "${packaging}/licenses/GPL-3.0"
while read -r package; do
  cp -rL "${packaging}/licenses/${package}" "${share}/licenses" ||
    fail "the licence of ${package} is gone, as the package cache was cleaned; delete ${prefix} and build again"
  grep "^${package} " "${packaging}/packages.txt" >>"${share}/licenses/bundled.txt"
done <"${staging}/packages"
echo "arrow, from the pyarrow wheel: Apache-2.0, and the licences of what it has built in" >>"${share}/licenses/bundled.txt"

for file in "$@"; do
  case "${file}" in
    */licenses/.keep) ;;
    */arrow/licenses/*) install -D -m 644 -t "${share}/licenses/arrow" "${file}" ;;
    */licenses/*) install -D -m 644 -t "${share}/licenses/nvidia" "${file}" ;;
    *) install -D -m 644 "${file}" "${share}/${file}" ;;
  esac
done

tar -C "${staging}" --sort=name --owner=0 --group=0 --numeric-owner --mode=a+rX,u+w -czf "${archive}" shardwright
