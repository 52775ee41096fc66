#!/usr/bin/env bash
# Uses //:package as a user would: in an empty folder, with no variables set and no Python in reach.
set -euo pipefail

root="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
build="$("${root}/tools/environment.sh" "${root}/environment.yml")"
tools="$("${root}/tools/environment.sh" "${root}/tools/package/environment.yml")/bin"
(cd "${root}" && ./bazelw build //:package)

scratch="$(mktemp --directory)"
trap 'rm -rf "${scratch}"' EXIT
cd "${scratch}"
tar -xzf "${root}/bazel-bin/shardwright.tar.gz"

fail() {
  echo "error: $*" >&2
  exit 1
}

mkdir path
for tool in as ld sh uname; do
  if type -P "${tool}" >/dev/null; then ln -s "$(type -P "${tool}")" path; fi
done
ln -s "${tools}"/{cmake,ninja} path
ln -s "${tools}/pkg-config.bin" path/pkg-config # Without its wrapper script.
clean() { env -i PATH="${scratch}/path" "$@"; }

compiler="$("${root}/tools/package/compiler.sh" g++)"

if clean "$(type -P ldd)" shardwright/{bin/*,lib/*.so*} | grep -F -e "$(dirname "${build}")/env-" -e "not found"; then
  fail "the archive needs those libraries from outside"
fi
for internal in runtime/executor.h engine/training_plan.h planner/search.h; do
  [[ ! -e "shardwright/include/shardwright/${internal}" ]] || fail "${internal} is installed"
done
for licence in {arrow,cli11,libabseil,libcurl,libstdcxx,libzlib,onednn,openssl,zstd}/'*' pcre2/LICENCE.md GPL-3.0; do
  compgen -G "shardwright/share/shardwright/licenses/${licence}" >/dev/null || fail "${licence} is missing"
done

examples=shardwright/share/shardwright/examples
clean shardwright/bin/shardwright train "${examples}/quickstart.yaml"
[[ -s runs/quickstart/model/model.safetensors ]] || fail "the quickstart wrote no model"

# The command and the library each find the Arrow module, and the command starts without it.
rows="${root}/tests/data/files/fixture/pairs.parquet"
on_parquet=("${examples}/quickstart.yaml" "data.train=${rows}" "data.validation=${rows}" steps=1)
clean shardwright/bin/shardwright train "${on_parquet[@]}" output.dir=runs/parquet
if clean "$(type -P ldd)" shardwright/{bin/shardwright,lib/libshardwright.so} | grep -E 'libarrow|libparquet'; then
  fail "the program needs those libraries to start"
fi

clean cmake -G Ninja -S "${examples}" -B build -DCMAKE_PREFIX_PATH="${scratch}/shardwright" \
  -DCMAKE_CXX_COMPILER="${compiler}"
clean cmake --build build
clean build/spirals "${examples}/spirals.yaml"
clean build/custom_op
clean build/custom_trainer train "${on_parquet[@]}" output.dir=runs/linked

read -ra flags < <(clean PKG_CONFIG_PATH="${scratch}/shardwright/lib/pkgconfig" pkg-config --cflags --libs shardwright)
clean "${compiler}" -std=c++20 "${examples}/custom_pass.cc" "${flags[@]}" -o custom_pass
clean ./custom_pass
echo "the archive works"
