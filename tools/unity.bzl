"""Compiles a target's sources as one translation unit.

Most of a compilation goes into the same headers and templates, so this takes about a third of the
time. Names in the unnamed namespaces of one target's files must therefore differ. With
--define=unity=false each file is compiled by itself, which .ci/release checks.
"""

# The #line directives keep each file's name and line numbers in messages. They also make GCC
# take the files for headers, and warn of their unnamed namespaces. A header that an earlier file
# has included is no duplicate.
_JOIN = """
NR == 1 { print "#pragma GCC diagnostic ignored \\"-Wsubobject-linkage\\"" }
FNR == 1 { print "#line 1 \\"" FILENAME "\\"" }
/^#include / && first[$2] && first[$2] != FILENAME { print $0 "  // NOLINT(readability-duplicate-include)"; next }
/^#include / { first[$2] = FILENAME }
{ print }
"""

def _joined_source_impl(ctx):
    if ctx.var.get("unity") == "false":
        return [DefaultInfo(files = depset(ctx.files.srcs))]
    output = ctx.actions.declare_file("{}.{}".format(ctx.label.name, ctx.files.srcs[0].extension))
    ctx.actions.run_shell(
        command = 'awk "$1" "${@:3}" >"$2"',
        arguments = [_JOIN, output.path] + [source.path for source in ctx.files.srcs],
        inputs = ctx.files.srcs,
        outputs = [output],
        mnemonic = "JoinSources",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

joined_source = rule(
    doc = "One source file with the text of all of `srcs`.",
    implementation = _joined_source_impl,
    attrs = {"srcs": attr.label_list(allow_files = [".cc", ".cu"])},
)

def unity(name, srcs, testonly = None):
    """Joins the C++ files among a target's sources.

    Args:
      name: the target's.
      srcs: its sources.
      testonly: the target's.

    Returns:
      The sources to give the target.
    """
    joined = [source for source in srcs if source.endswith(".cc")]
    if len(joined) < 2:
        return srcs
    joined_source(name = name + "_unity", srcs = joined, testonly = testonly, visibility = ["//visibility:private"])
    return [name + "_unity"] + [source for source in srcs if source not in joined]
