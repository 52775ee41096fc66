load("@cuda//:config.bzl", "HAS_CUDA")
load("//tools:rules.bzl", "sw_library")

# Linking this gives a program `device: cuda`. Without a toolkit it is empty.
sw_library(
    name = "platform",
    visibility = [
        "//:__pkg__",
        "//bench:__subpackages__",
        "//examples:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":host_code",
        "//kernels/cuda:device_code",
        "//kernels/cuda/cudnn:library",
    ] if HAS_CUDA else [],
)

# All but the kernels and the CUDA runtime, which the tests' rig replaces.
sw_library(
    name = "host_code",
    srcs = ["cuda_platform.cc"],
    visibility = ["//tests/rig:__pkg__"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//comm:in_process",
        "//comm:launched_job",
        "//comm/nccl",
        "//kernels/cpu:kernels",
        "//kernels/cuda:binders",
        "//kernels/cuda:library",
        "//runtime/cuda:device",
        "//train/engine:host",
        "//train/engine:platform",
        "//train/engine:seat",
        "@abseil",
        "@cuda//:headers",
    ],
    alwayslink = True,
)
