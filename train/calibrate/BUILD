load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "calibrate",
    srcs = [
        "calibrate.cc",
        "disk_rate.cc",
        "stopwatch.cc",
    ],
    hdrs = [
        "calibrate.h",
        "disk_rate.h",
        "stopwatch.h",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//train/cli:__pkg__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//kernels/catalog",
        "//passes:costs",
        "//passes:machine",
        "//runtime:disk",
        "//runtime:interfaces",
        "//train/engine:core",
        "//train/engine:cpu_platform",
        "//train/engine:host",
        "//train/engine:platform",
        "@abseil",
    ],
)
