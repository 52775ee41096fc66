load("//third_party/cuda:rules.bzl", "cuda_library")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//kernels/cuda:__pkg__",
    "//tests:__subpackages__",
])

exports_files(["casts.cu"])

sw_library(
    name = "headers",
    hdrs = [
        "casts.h",
        "sources.h",
    ],
    deps = [
        "//ir:type",
        "//kernels:common",
        "//kernels/cuda:binders",
        "//kernels/cuda:kernel_headers",
        "//kernels/cuda/jit:math",
        "@cuda//:headers",
    ],
)

# The instructions that round to fp8 begin with Ada.
cuda_library(
    name = "code",
    srcs = ["casts.cu"],
    architecture = 89,
    deps = [":headers"],
)
