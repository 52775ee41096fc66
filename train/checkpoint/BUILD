load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "checkpoint",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//comm:deadline",
        "//comm:job",
        "//ir:type",
        "//train/engine:core",
        "//train/engine:options",
        "//train/files",
        "//train/hf",
        "//train/hf:json",
        "@abseil",
        "@json",
    ],
)
