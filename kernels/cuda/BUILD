load("//third_party/cuda:rules.bzl", "cuda_library")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//kernels/cuda:__subpackages__",
    "//tests:__subpackages__",
    "//train/cuda:__pkg__",
])

sw_library(
    name = "binders",
    hdrs = ["binders.h"],
    deps = [
        "//base:status",
        "//runtime:interfaces",
        "@abseil",
    ],
)

# The host's part. A program also needs :device_code, or the rig's build of :kernel_sources.
sw_library(
    name = "library",
    srcs = [
        "library.cc",
        "matmul.cc",
    ],
    hdrs = [
        "cublas_lt.h",
        "library.h",
        "matmul.h",
    ],
    deps = [
        ":binders",
        "//base:status",
        "//kernels:common",
        "//kernels/cuda/cudnn:attention",
        "//kernels/cuda/jit",
        "//runtime:custom_kernels",
        "//runtime:interfaces",
        "//runtime:shared_library",
        "//runtime/cuda:device",
        "@abseil",
        "@cuda//:headers",
    ],
)

sw_library(
    name = "kernel_headers",
    hdrs = [
        "attention_masks.h",
        "attention_tiles.h",
        "block.h",
        "floats.h",
        "launch.h",
        "product_tile.h",
        "strides.h",
    ],
    deps = [
        ":binders",
        "//base:numeric",
        "//base:status",
        "//kernels:common",
        "//kernels/cuda/jit:math",
        "//runtime/cuda:device",
        "@cuda//:headers",
    ],
)

filegroup(
    name = "kernel_sources",
    srcs = glob(["*.cu"]),
)

cuda_library(
    name = "device_code",
    srcs = [":kernel_sources"],
    deps = [":kernel_headers"],
)
