load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "kernels",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//ir:nf4"],
    visibility = [
        "//platform:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//kernels:common",
        "//kernels/catalog",
        "//kernels/cpu/simd",
        "//runtime:custom_kernels",
        "//runtime:interfaces",
        "//runtime/cpu:device",
        "@abseil",
        "@highway",
        "@onednn",
    ],
)
