load("//third_party/cuda:rules.bzl", "NEEDS_CUDA")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//comm:__subpackages__",
    "//kernels/cuda:__subpackages__",
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

# Host code depends on CUDA's headers alone. //platform/cuda:platform adds the runtime itself.
sw_library(
    name = "device",
    srcs = [
        "cuda_device.cc",
        "host_stream.cc",
    ],
    hdrs = [
        "cuda_device.h",
        "host_stream.h",
    ],
    linkopts = ["-ldl"],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//base:status",
        "//base:text",
        "//runtime:interfaces",
        "//runtime/cpu:device",
        "@abseil",
        "@cuda//:headers",
    ],
)

sw_library(
    name = "clock",
    srcs = ["cuda_clock.cc"],
    hdrs = ["cuda_clock.h"],
    deps = [
        ":device",
        "//base:status",
        "//runtime:stream_clock",
    ],
)
