load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "costs",
    srcs = [
        "costs.cc",
        "machine.cc",
        "tuning.cc",
    ],
    hdrs = [
        "costs.h",
        "machine.h",
        "tuning.h",
    ],
    deps = [
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//kernels/catalog",
        "@abseil",
    ],
)

sw_library(
    name = "pass",
    srcs = [
        "decisions.cc",
        "rewriter.cc",
    ],
    hdrs = [
        "decisions.h",
        "pass.h",
        "rewriter.h",
    ],
    deps = [
        ":costs",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "invariants.cc",
        "pipeline.cc",
        "registry.cc",
        "stages.cc",
    ],
    hdrs = [
        "compiler.h",
        "invariants.h",
        "pipeline.h",
        "stages.h",
    ],
    deps = [
        ":pass",
        "//base:call_site",
        "//base:registry",
        "//base:status",
        "//base:text",
        "//ir:graph",
        "//ir:order_verifier",
        "//ir:program",
        "//ir:race_verifier",
        "//ir:text",
        "//ir:type",
        "//ir:verifier",
        "//passes/fp8",
        "//passes/fusion",
        "//passes/memory",
        "//passes/offload",
        "//passes/partition",
        "//passes/rewrite",
        "//passes/schedule",
        "//passes/shard",
        "//passes/slice",
        "@abseil",
    ],
)
