load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//bench:__subpackages__",
    "//comm:__subpackages__",
    "//kernels:__subpackages__",
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "interfaces",
    hdrs = [
        "communicator.h",
        "device.h",
        "kernel.h",
    ],
    deps = [
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "executor",
    srcs = ["executor.cc"],
    hdrs = ["executor.h"],
    deps = [
        ":interfaces",
        "//base:status",
        "//ir:graph",
        "//ir:program",
        "@abseil",
    ],
)
