#!/usr/bin/env bash
# Builds and runs an example in a Bazel workspace of its own, which fetches this working tree from a
# git URL with the lines of docs/linking.md. It leaves CUDA out unless SHARDWRIGHT_CUDA says otherwise.
#
# Usage: check_workspace.sh [--analyze]
#
# With --analyze it stops before the first compilation. The build compiles each file by itself, which
# shows an #include that only a neighbour in a joined source supplies.
set -euo pipefail

root="$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."
prefix="$("${root}/tools/environment.sh" "${root}/environment.yml")"
compiler="$("${root}/tools/package/compiler.sh" gcc)"
scratch="$(mktemp --directory)"

bazel() {
  env -u SHARDWRIGHT_ENV -u SHARDWRIGHT_MPI SHARDWRIGHT_CUDA="${SHARDWRIGHT_CUDA:-0}" \
    PATH="${prefix}/bin:${PATH}" JAVA_HOME="${prefix}/lib/jvm" CC="${compiler}" \
    "${prefix}/bin/bazel-real" --batch --output_user_root="${prefix}/share/bazel" \
    --output_base="${scratch}/output" "$@"
}
trap 'chmod -R u+w "${scratch}"; rm -rf "${scratch}"' EXIT

remote="${scratch}/remote"
git init --quiet "${remote}"
git -C "${root}" ls-files -z --cached --others --exclude-standard |
  tar -C "${root}" --null --files-from=- --ignore-failed-read -c | tar -C "${remote}" -x
git -C "${remote}" add --all
git -C "${remote}" -c user.name=check -c user.email=check@localhost commit --quiet --message=Check

mkdir "${scratch}/user"
cd "${scratch}/user"
cp "${root}/examples/spirals.cc" train.cc
for file in BUILD .bazelrc WORKSPACE; do # Each block begins with its file's name.
  sed -n "/^# ${file}\$/,/^\`\`\`/p" "${root}/docs/linking.md" | sed '$d' >"${file}"
done
sed -i -e "s|\"URL\"|\"file://${remote}\"|" -e "s|\"COMMIT\"|\"$(git -C "${remote}" rev-parse HEAD)\"|" WORKSPACE

# Bazel would download these two. The rest makes the check shorter.
cp -r "${root}"/third_party/{rules_cc,rules_java_builtin} "${scratch}"
cat >>.bazelrc <<EOF
common --override_repository=rules_cc=${scratch}/rules_cc
common --override_repository=rules_java_builtin=${scratch}/rules_java_builtin
build --compilation_mode=fastbuild --define=unity=false --incompatible_strict_action_env '--disk_cache=$(dirname "${prefix}")/bazel-cache'
EOF

if [[ "${1:-}" == --analyze ]]; then
  bazel build --nobuild //:train
else
  bazel run --keep_going //:train -- "${root}/examples/spirals.yaml"
fi
echo "the workspace works"
