load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("engine"))

sw_library(
    name = "options",
    srcs = [
        "key_values.cc",
        "keys.cc",
        "options.cc",
        "parameter_layout.cc",
        "state.cc",
    ],
    hdrs = [
        "key_values.h",
        "keys.h",
        "options.h",
        "parameter_layout.h",
        "state.h",
        "summary.h",
        "timeline.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//engine/schema",
        "//ir:graph",
        "//ir:nf4",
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
            "key_values.cc",
            "keys.cc",
            "options.cc",
            "parameter_layout.cc",
            "state.cc",
            "custom_op.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "key_values.h",
            "keys.h",
            "options.h",
            "parameter_layout.h",
            "state.h",
            "summary.h",
            "timeline.h",
            "custom_op.h",
        ],
    ),
    implementation_deps = ["//platform:cpu_profile"],
    deps = [
        ":options",
        "//base:call_site",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//base:warning",
        "//comm:job",
        "//comm:launched_job",
        "//comm:throttled",
        "//comm/mpi",
        "//engine/schema",
        "//io:files",
        "//ir:dtype",
        "//ir:graph",
        "//ir:nf4",
        "//ir:program",
        "//ir:provenance",
        "//ir:rounding",
        "//ir:sample_check",
        "//ir:type",
        "//kernels/catalog",
        "//nn",
        "//nn:lora",
        "//passes:compiler",
        "//passes:costs",
        "//passes:pass",
        "//passes/memory",
        "//passes/partition",
        "//passes/shard",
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
