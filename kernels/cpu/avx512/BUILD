load("//tools:rules.bzl", "sw_library")

# Products written for AVX-512. Only code that has asked kernels/cpu/processor.h may call them.
sw_library(
    name = "avx512",
    srcs = [
        "blocks.cc",
        "gemm.cc",
        "intrinsics.h",
    ],
    hdrs = [
        "blocks.h",
        "gemm.h",
    ],
    visibility = ["//kernels/cpu:__pkg__"],
    deps = [
        "//base:numeric",
        "//kernels/cpu/simd",
    ],
)
