load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__pkg__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = [
        "batch.h",
        "options.h",
        "state.h",
        "summary.h",
    ],
    deps = [
        "//base:status",
        "//ir:type",
        "//nn",
        "//passes:machine",
        "@abseil",
    ],
)

sw_library(
    name = "platform",
    srcs = ["platform.cc"],
    hdrs = ["platform.h"],
    deps = [
        "//comm:deadline",
        "//ir:type",
        "//runtime:interfaces",
        "//runtime:stream_clock",
        "@abseil",
    ],
)

sw_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    deps = [
        "//base:numeric",
        "@abseil",
    ],
)

sw_library(
    name = "seat",
    srcs = ["seat.cc"],
    hdrs = ["seat.h"],
    deps = [
        ":host",
        "//base:status",
        "//comm:launched_job",
        "@abseil",
    ],
)

sw_library(
    name = "cpu_platform",
    srcs = ["cpu_platform.cc"],
    deps = [
        ":host",
        ":platform",
        ":seat",
        "//base:status",
        "//base:text",
        "//comm:in_process",
        "//comm:launched_job",
        "//kernels/cpu:kernels",
        "//runtime/cpu:device",
    ],
    alwayslink = True,
)

# The engine with no platform linked.
sw_library(
    name = "core",
    srcs = [
        "agreement.cc",
        "engine.cc",
        "feed.cc",
        "forecast.cc",
        "join.cc",
        "kept_gradients.cc",
        "kernel_times.cc",
        "local_ranks.cc",
        "overflow.cc",
        "planner.cc",
        "refusal.cc",
        "report.cc",
        "setting.cc",
        "trace.cc",
        "weights.cc",
    ],
    hdrs = [
        "agreement.h",
        "engine.h",
        "feed.h",
        "forecast.h",
        "join.h",
        "kept_gradients.h",
        "kernel_times.h",
        "local_ranks.h",
        "overflow.h",
        "planner.h",
        "refusal.h",
        "report.h",
        "setting.h",
        "trace.h",
        "weights.h",
    ],
    deps = [
        ":host",
        ":options",
        ":platform",
        ":seat",
        ":timeline",
        "//base:call_site",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//comm:job",
        "//comm:launched_job",
        "//comm:throttled",
        "//comm/mpi",
        "//ir:graph",
        "//ir:program",
        "//ir:provenance",
        "//ir:type",
        "//kernels/catalog",
        "//nn",
        "//passes:compiler",
        "//passes:costs",
        "//passes:machine",
        "//passes:pass",
        "//passes:placement",
        "//passes/plan",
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
        ":cpu_platform",
    ],
)

sw_library(
    name = "timeline",
    hdrs = ["timeline.h"],
    deps = ["//ir:graph"],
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
