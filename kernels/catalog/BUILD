load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//bench:__pkg__",
    "//conformance:__pkg__",
    "//engine:__pkg__",
    "//kernels:__subpackages__",
    "//passes:__subpackages__",
    "//platform:__subpackages__",
    "//tests:__subpackages__",
])

# What the back ends say about their kernels. It needs no GPU and no CUDA toolkit.
sw_library(
    name = "catalog",
    srcs = glob(["*.cc"]),
    hdrs = [
        "attention.h",
        "catalog.h",
        "delta_rule.h",
        "fp8.h",
        "products.h",
    ],
    implementation_deps = [
        "//ir:grouped_form",
        "//ir:joined",
    ],
    deps = [
        ":attention_workspace",
        ":delta_rule_workspace",
        "//base:numeric",
        "//ir:graph",
        "//ir:type",
    ],
)

# These two are by themselves, so that the CUDA kernels do not depend on the graph.
sw_library(
    name = "delta_rule_workspace",
    hdrs = ["delta_rule_workspace.h"],
    deps = [
        "//base:numeric",
        "//ir:type",
    ],
)

sw_library(
    name = "attention_workspace",
    hdrs = ["attention_workspace.h"],
    deps = ["//base:numeric"],
)
