load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("engine"))

sw_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = [
        "options.h",
        "state.h",
        "summary.h",
        "timeline.h",
    ],
    deps = [
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//nn",
        "//passes:costs",
        "@abseil",
    ],
)

# The engine with no platform linked.
sw_library(
    name = "core",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "options.cc",
            "custom_op.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "options.h",
            "state.h",
            "summary.h",
            "timeline.h",
            "custom_op.h",
        ],
    ),
    deps = [
        ":options",
        "//base:call_site",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//comm:job",
        "//comm:launched_job",
        "//comm:throttled",
        "//comm/mpi",
        "//io:files",
        "//ir:dtype",
        "//ir:graph",
        "//ir:program",
        "//ir:provenance",
        "//ir:sample_check",
        "//ir:type",
        "//kernels/catalog",
        "//nn",
        "//passes:compiler",
        "//passes:costs",
        "//passes:pass",
        "//passes/memory",
        "//planner",
        "//planner:machines",
        "//planner:simulator",
        "//platform",
        "//runtime:disk",
        "//runtime:executor",
        "//runtime:rank_resources",
        "//runtime/cpu:device",
        "@abseil",
    ],
)

sw_library(
    name = "engine",
    deps = [
        ":core",
        "//planner/baselines",
        "//platform:cpu",
    ],
)

sw_library(
    name = "custom_op",
    srcs = ["custom_op.cc"],
    hdrs = ["custom_op.h"],
    deps = [
        "//base:call_site",
        "//base:status",
        "//ir:graph",
        "//runtime:custom_kernels",
        "@abseil",
    ],
)
