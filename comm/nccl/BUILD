load("@cuda//:config.bzl", "HAS_NCCL")
load("//third_party/cuda:rules.bzl", "NEEDS_CUDA")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "nccl",
    srcs = [
        "clique.cc",
        "nccl_communicator.cc",
        "nccl_job.cc",
        "windows.cc",
    ] if HAS_NCCL else [],
    hdrs = [
        "api.h",
        "clique.h",
        "nccl_communicator.h",
        "nccl_job.h",
        "windows.h",
    ],
    defines = ["SW_HAS_NCCL={}".format(int(HAS_NCCL))],
    linkopts = ["-pthread"],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//comm:barrier",
        "//comm:collective",
        "//comm:deadline",
        "//comm:job",
        "//comm:launched_job",
        "//comm:rendezvous",
        "//runtime:interfaces",
        "//runtime:shared_library",
        "//runtime/cuda:device",
        "@abseil",
        "@cuda//:headers",
    ],
)
