load("//third_party/cuda:rules.bzl", "cuda_library")
load("//tools:rules.bzl", "sw_library")
load("//tools:unity.bzl", "joined_source")

package(default_visibility = [
    "//kernels/cuda:__subpackages__",
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "binders",
    hdrs = [
        "binders.h",
        "delta/delta.h",
        "flash/flash.h",
        "ragged.h",
    ],
    deps = [
        "//base:status",
        "//kernels:common",
        "//kernels/catalog:attention_workspace",
        "//runtime:interfaces",
        "@abseil",
    ],
)

# The host's part. A program also needs :device_code, or the rig's build of :kernel_sources.
sw_library(
    name = "library",
    srcs = [
        "attention.cc",
        "fp8_matmul.cc",
        "library.cc",
        "matmul.cc",
        "matmul_algorithms.cc",
    ],
    hdrs = [
        "attention.h",
        "cublas_lt.h",
        "fp8_matmul.h",
        "library.h",
        "matmul.h",
        "matmul_algorithms.h",
    ],
    deps = [
        ":binders",
        "//base:status",
        "//base:warning",
        "//kernels:common",
        "//kernels/catalog",
        "//kernels/cuda/cudnn:attention",
        "//kernels/cuda/fp8:headers",
        "//kernels/cuda/grouped:binder",
        "//kernels/cuda/jit",
        "//kernels/joined",
        "//kernels/parts",
        "//runtime:custom_kernels",
        "//runtime:interfaces",
        "//runtime:shared_library",
        "//runtime/cuda:device",
        "@abseil",
        "@cuda//:headers",
    ],
)

sw_library(
    name = "tensor_cores",
    hdrs = ["tensor_cores.h"],
    deps = [
        "//ir:dtype",
        "@cuda//:headers",
    ],
)

sw_library(
    name = "flash_tiling",
    hdrs = ["flash/tiling.h"],
)

sw_library(
    name = "delta_tiling",
    hdrs = ["delta/tiling.h"],
    deps = [
        ":flash_tiling",
        "//ir:type",
        "//kernels/catalog:delta_rule_workspace",
    ],
)

sw_library(
    name = "kernel_headers",
    hdrs = [
        "attention_masks.h",
        "attention_tiles.h",
        "block.h",
        "delta/problem.h",
        "delta/tiles.h",
        "flash/dropout.h",
        "flash/problem.h",
        "flash/tiles.h",
        "floats.h",
        "launch.h",
        "packs.h",
        "product_tile.h",
        "reduction.h",
        "strides.h",
        "teams.h",
        "warp_matrix.h",
    ],
    deps = [
        ":binders",
        ":delta_tiling",
        ":flash_tiling",
        ":tensor_cores",
        "//base:numeric",
        "//base:status",
        "//kernels:common",
        "//kernels/cuda/jit:math",
        "//runtime/cuda:device",
        "@cuda//:headers",
    ],
)

# The kernels on tensor cores are units of their own, as they take as long to compile as all the rest.
joined_source(
    name = "delta_kernels",
    srcs = glob(["delta/*.cu"]),
)

joined_source(
    name = "flash_kernels",
    srcs = glob(["flash/*.cu"]),
)

joined_source(
    name = "other_kernels",
    srcs = glob(["*.cu"]),
)

filegroup(
    name = "kernel_sources",
    srcs = [
        ":delta_kernels",
        ":flash_kernels",
        ":other_kernels",
        "//kernels/cuda/fp8:casts.cu",
        "//kernels/cuda/grouped:kernel_sources",
    ],
)

cuda_library(
    name = "delta_code",
    srcs = [":delta_kernels"],
    deps = [":kernel_headers"],
)

cuda_library(
    name = "flash_code",
    srcs = [":flash_kernels"],
    deps = [":kernel_headers"],
)

cuda_library(
    name = "other_code",
    srcs = [":other_kernels"],
    deps = [
        ":kernel_headers",
        "//ir:nf4",
        "//ir:rounding",
    ],
)

sw_library(
    name = "device_code",
    deps = [
        ":delta_code",
        ":flash_code",
        ":other_code",
        "//kernels/cuda/fp8:code",
        "//kernels/cuda/grouped:device_code",
    ],
)
