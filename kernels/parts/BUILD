load("//tools:rules.bzl", "UNOPTIMISED", "sw_library")

sw_library(
    name = "parts",
    srcs = ["parts.cc"],
    hdrs = ["parts.h"],
    copts = UNOPTIMISED,
    visibility = ["//kernels:__subpackages__"],
    deps = [
        "//ir:type",
        "//runtime:interfaces",
    ],
)
