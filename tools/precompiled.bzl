"""Parses the libraries' common headers once, which saves about two seconds in each compilation.

It is on with --define=precompiled=true, as in our .bazelrc. A source must still include what it
uses, since a workspace that depends on us compiles without it. .ci/release checks that.
"""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
def _precompiled_header_impl(ctx):
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    ctx.actions.write(header, "".join(["#include <{}>\n".format(name) for name in ctx.attr.headers]))

    # GCC reads this in place of the header that it lies beside.
    compiled = ctx.actions.declare_file(header.basename + ".gch")
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    libraries = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    context = cc_common.merge_compilation_contexts(compilation_contexts = libraries)
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        source_file = header.path,
        output_file = compiled.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
        system_include_directories = context.system_includes,
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = ["-xc++-header"] + cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        inputs = depset([header], transitive = [context.headers]),
        outputs = [compiled],
        mnemonic = "PrecompileHeader",
        use_default_shell_env = True,
    )
    own = cc_common.create_compilation_context(headers = depset([header, compiled]))
    return [CcInfo(compilation_context = cc_common.merge_compilation_contexts(compilation_contexts = [own] + libraries))]

# buildifier: disable=native-cc-info
precompiled_header = rule(
    doc = "<name>.h, which includes `headers`, compiled for sources that have these very `copts`.",
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "headers": attr.string_list(),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def _if_precompiled(values):
    return select({Label("//tools:precompiled"): values, "//conditions:default": []})

def precompiled(name):
    """Returns the copts and the deps with which a target uses the header `name` of //tools."""
    if not name:
        return [], []
    return (
        _if_precompiled(["-include$(BINDIR)/tools/{}.h".format(name)]),
        _if_precompiled([Label("//tools:" + name)]),
    )
