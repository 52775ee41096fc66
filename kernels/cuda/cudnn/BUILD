load("@cuda//:config.bzl", "HAS_CUDNN")
load("//third_party/cuda:rules.bzl", "NEEDS_CUDA")
load("//tools:rules.bzl", "UNOPTIMISED", "sw_library")

package(default_visibility = [
    "//kernels/cuda:__pkg__",
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "planner",
    hdrs = ["planner.h"],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//ir:dtype",
        "@abseil",
        "@cuda//:headers",
    ],
)

sw_library(
    name = "problem",
    srcs = ["problem.cc"],
    hdrs = ["problem.h"],
    deps = [
        ":planner",
        "//kernels:common",
        "//kernels/cuda:binders",
        "//runtime:interfaces",
    ],
)

# A program also needs :library, or the rig's stand-in for it.
sw_library(
    name = "attention",
    srcs = [
        "attention.cc",
        "trial.cc",
    ],
    hdrs = [
        "attention.h",
        "trial.h",
    ],
    deps = [
        ":planner",
        ":problem",
        "//base:numeric",
        "//base:status",
        "//base:warning",
        "//ir:graph",
        "//kernels:common",
        "//kernels/catalog",
        "//kernels/cuda:binders",
        "//runtime/cuda:device",
        "@abseil",
    ],
)

sw_library(
    name = "library",
    srcs = ["planner.cc" if HAS_CUDNN else "no_planner.cc"],
    # The front end is large, and runs only while plans are made and launched. It is hidden, so
    # that a shared library drops the parts that we do not use, which call cuDNN directly.
    copts = UNOPTIMISED + ["-fvisibility=hidden"],
    deps = [
        ":planner",
        "//base:status",
        "//kernels/cuda/jit",
        "//runtime:shared_library",
        "@abseil",
        "@cuda//:headers",
    ],
    alwayslink = True,
)
