load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "calibrate",
    srcs = [
        "calibrate.cc",
        "stopwatch.cc",
    ],
    hdrs = [
        "calibrate.h",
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
        "//passes:costs",
        "//passes:machine",
        "//runtime:interfaces",
        "//train/engine:core",
        "//train/engine:host",
        "//train/engine:platform",
        "@abseil",
    ],
)
