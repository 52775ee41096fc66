load("//third_party/cuda:rules.bzl", "cuda_library")
load("//tools:rules.bzl", "sw_library")
load("//tools:unity.bzl", "joined_source")

package(default_visibility = [
    "//kernels/cuda:__subpackages__",
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "problem",
    srcs = ["problem.cc"],
    hdrs = [
        "mma.h",
        "problem.h",
    ],
    deps = [
        "//base:status",
        "//ir:grouped_form",
        "//kernels:common",
        "//kernels/cuda:binders",
        "//runtime:interfaces",
        "@abseil",
    ],
)

# The host's part. A program also needs :device_code, or the rig's build of :kernel_sources.
sw_library(
    name = "binder",
    srcs = ["binder.cc"],
    hdrs = ["binder.h"],
    deps = [
        ":problem",
        "//base:warning",
        "//kernels/catalog",
        "//kernels/cuda:binders",
        "//kernels/cuda/cutlass:headers",
        "//kernels/cuda/cutlass:trial",
        "//runtime/cuda:device",
        "@abseil",
    ],
)

sw_library(
    name = "tiling",
    hdrs = ["tiling.h"],
)

sw_library(
    name = "kernel_headers",
    hdrs = [
        "factors.h",
        "tile.h",
    ],
    deps = [
        ":problem",
        ":tiling",
        "//kernels/cuda:kernel_headers",
        "//kernels/cuda/cutlass:headers",
    ],
)

joined_source(
    name = "kernel_sources",
    srcs = [
        "mma.cu",
        "//kernels/cuda/cutlass:groups.cu",
    ],
)

cuda_library(
    name = "device_code",
    srcs = [":kernel_sources"],
    deps = [":kernel_headers"],
)
