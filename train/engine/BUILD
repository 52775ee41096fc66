load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__subpackages__",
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
        "//ir:type",
        "//runtime:interfaces",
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
    name = "cpu_platform",
    srcs = ["cpu_platform.cc"],
    deps = [
        ":host",
        ":platform",
        "//base:status",
        "//comm:in_process",
        "//kernels/cpu:kernels",
        "//runtime/cpu:device",
    ],
    alwayslink = True,
)

# The engine with no platform linked.
sw_library(
    name = "core",
    srcs = [
        "engine.cc",
        "feed.cc",
        "planner.cc",
        "refusal.cc",
        "report.cc",
        "setting.cc",
        "trace.cc",
        "weights.cc",
    ],
    hdrs = [
        "engine.h",
        "feed.h",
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
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//comm:job",
        "//comm:throttled",
        "//ir:graph",
        "//ir:program",
        "//ir:provenance",
        "//ir:type",
        "//nn",
        "//passes:compiler",
        "//passes:costs",
        "//passes:machine",
        "//passes:pass",
        "//passes/plan",
        "//runtime:disk",
        "//runtime:executor",
        "//runtime:rank_resources",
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
