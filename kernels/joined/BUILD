load("//tools:rules.bzl", "sw_library")

# What the kernels of every device do for joined projections.
sw_library(
    name = "joined",
    srcs = ["products.cc"],
    hdrs = ["products.h"],
    visibility = ["//kernels:__subpackages__"],
    deps = [
        "//ir:joined",
        "//kernels:common",
        "//runtime:interfaces",
    ],
)
