load("//third_party/cuda:rules.bzl", "NEEDS_CUDA", "cuda_library")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//kernels/cuda:__subpackages__",
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

# It is compiled with the other kernels of the grouped matmul.
exports_files(["groups.cu"])

sw_library(
    name = "headers",
    hdrs = [
        "groups.h",
        "planner.h",
    ],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//kernels/cuda:binders",
        "//kernels/cuda/grouped:problem",
        "@abseil",
        "@cuda//:headers",
    ],
)

# A program also needs :library, or the rig's stand-in for it.
sw_library(
    name = "trial",
    srcs = ["trial.cc"],
    hdrs = ["trial.h"],
    deps = [
        ":headers",
        "//kernels/cuda/grouped:problem",
        "//runtime/cuda:device",
        "@abseil",
    ],
)

sw_library(
    name = "driver_version",
    srcs = ["driver_version.cc"],
    implementation_deps = [
        "@cuda//:headers",
        "@cuda//:runtime",
    ],
    target_compatible_with = NEEDS_CUDA,
)

cuda_library(
    name = "library",
    srcs = ["planner.cu"],
    hopper_only = True,
    deps = [
        ":driver_version",
        ":headers",
        "//base:status",
        "//runtime/cuda:device",
        "@cutlass",
    ],
)
