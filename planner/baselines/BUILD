load("//tools:rules.bzl", "sw_library")

# Our reimplementations of DeepSpeed's schedules, to compare with. Nothing in the core refers to them.
sw_library(
    name = "baselines",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//engine:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:status",
        "//ir:graph",
        "//passes:compiler",
        "//passes:pass",
        "//passes/memory",
        "//passes/offload",
        "//passes/schedule",
        "//planner",
    ],
    alwayslink = True,
)
