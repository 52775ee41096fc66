load("//tools:rules.bzl", "sw_library")

# What the kernels of every device have in common.
sw_library(
    name = "common",
    hdrs = glob(["*.h"]),
    visibility = [
        "//kernels:__subpackages__",
        "//tests/rig:__pkg__",
    ],
    deps = [
        "//base:numeric",
        "//ir:type",
        "//runtime:interfaces",
    ],
)
