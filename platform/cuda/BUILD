load("@cuda//:config.bzl", "HAS_CUDA")
load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("platform"))

# Linking this gives a program `device: cuda`. Without a toolkit it is empty.
sw_library(
    name = "platform",
    visibility = [
        "//:__pkg__",
        "//bench:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":host_code",
        "//kernels/cuda:device_code",
        "//kernels/cuda/cudnn:library",
        "//kernels/cuda/cutlass:library",
    ] if HAS_CUDA else [],
)

# All but the kernels and the CUDA runtime, which the tests' rig replaces.
sw_library(
    name = "host_code",
    srcs = [
        "cuda_platform.cc",
        "survey.cc",
    ],
    hdrs = ["survey.h"],
    visibility = ["//tests/rig:__pkg__"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//comm:in_process",
        "//comm:launched_job",
        "//comm/nccl",
        "//kernels/cpu:kernels",
        "//kernels/cuda:binders",
        "//kernels/cuda:library",
        "//kernels/cuda/cudnn:planner",
        "//kernels/cuda/jit",
        "//platform",
        "//runtime/cuda:clock",
        "//runtime/cuda:device",
        "@abseil",
        "@cuda//:headers",
    ],
    alwayslink = True,
)
