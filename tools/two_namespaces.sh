#!/usr/bin/env bash
# Trains over TCP between two network namespaces, as between two machines, and compares the
# weights with those of ranks in one process.
#
# Usage: tools/two_namespaces.sh [PROGRAM]    (default: builds //:shardwright)
#
# It needs `ip`, `unshare` and `nsenter`, and user namespaces or root. The namespaces have no
# names, reach only each other, and end with the script.
set -euo pipefail

readonly FIRST=10.77.0.1 SECOND=10.77.0.2

self="$(readlink -f "${BASH_SOURCE[0]}")"
root="$(dirname "$(dirname "${self}")")"

if [[ "${1:-}" != --inside ]]; then
  (($#)) || (cd "${root}" && ./bazelw build //:shardwright >&2)
  "${root}/tools/mpiexec.sh" --version >/dev/null # Installs it while there is a network.
  if ! unshare --map-root-user --net true; then
    echo "error: this machine refuses to create a network namespace" >&2
    exit 2
  fi
  exec unshare --map-root-user --net "${self}" --inside "$(realpath "${1:-${root}/bazel-bin/shardwright}")"
fi
program="$2"

scratch="$(mktemp --directory)"
unshare --net sleep infinity &
holder=$!
trap 'kill "${holder}"; rm -rf "${scratch}"' EXIT
until [[ "$(readlink "/proc/${holder}/ns/net")" != "$(readlink /proc/$$/ns/net)" ]]; do sleep 0.05; done
second=(nsenter --target "${holder}" --net)

ip link add wire type veth peer name wire netns "${holder}"
setup='link set lo up\naddress add %s/24 dev wire\nlink set wire up\n'
# shellcheck disable=SC2059
printf "${setup}" "${FIRST}" | ip -batch -
# shellcheck disable=SC2059
printf "${setup}" "${SECOND}" | "${second[@]}" ip -batch -

# What mpiexec runs in place of `rsh HOST COMMAND`. UCX finds the interfaces in /sys, which must
# be mounted afresh to show a namespace's own.
cat >"${scratch}/enter" <<END
#!/bin/sh
target=$$
[ "\$1" = ${FIRST} ] || target=${holder}
shift
exec nsenter --target "\${target}" --net unshare --mount sh -c "mount -t sysfs sysfs /sys && \$*"
END
chmod +x "${scratch}/enter"

received() { awk '$1 == "wire:" { print $2 }' /proc/net/dev; }

for stage in 1 2 3; do
  train=("${program}" train "${root}/examples/quickstart.yaml" device=cpu threads=1 steps=5
    timeout=60 schedule.warmup_steps=0 "sharding.stage=${stage}")
  "${train[@]}" ranks=4 "output.dir=${scratch}/threads-${stage}"
  before="$(received)"
  UCX_TLS=self,tcp UCX_NET_DEVICES=wire unshare --mount sh -c 'mount -t sysfs sysfs /sys && exec "$@"' - \
    "${root}/tools/mpiexec.sh" -launcher rsh -launcher-exec "${scratch}/enter" -iface wire \
    -localhost "${FIRST}" -hosts "${FIRST}:2,${SECOND}:2" -n 4 \
    "${train[@]}" ranks=auto "output.dir=${scratch}/processes-${stage}"
  bytes=$(($(received) - before))
  model="${scratch}/processes-${stage}/model/model.safetensors"
  cmp "${model}" "${scratch}/threads-${stage}/model/model.safetensors"
  if ((bytes < $(stat -c %s "${model}"))); then
    echo "error: only ${bytes} bytes crossed the wire, so the ranks found another way" >&2
    exit 1
  fi
  echo "Stage ${stage}: the same bits, and $((bytes >> 10)) KiB came over the wire"
done
