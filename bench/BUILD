load("//third_party/cuda:rules.bzl", "NEEDS_CUDA")
load("//tools:rules.bzl", "UNOPTIMISED", "sw_binary")

sw_binary(
    name = "kernels",
    srcs = ["kernels.cc"],
    copts = UNOPTIMISED,
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//base:status",
        "//conformance:workloads",
        "//ir:graph",
        "//kernels/catalog",
        "//passes:costs",
        "//planner:machines",
        "//platform",
        "//platform/cuda:platform",
        "@abseil",
    ],
)
