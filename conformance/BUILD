load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "UNOPTIMISED", "sw_library")

# The table of op cases, and the checks that the tests and `shardwright doctor` derive from it.
sw_library(
    name = "conformance",
    srcs = [
        "array.cc",
        "harness.cc",
        "interpreter.cc",
        "table.cc",
    ] + glob(["cases/*.cc"]),
    hdrs = [
        "array.h",
        "cases/families.h",
        "harness.h",
        "interpreter.h",
        "table.h",
    ],
    copts = LIGHTLY_OPTIMISED,
    visibility = [
        "//app/doctor:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:joined",
        "//ir:type",
        "//kernels/catalog",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "workloads",
    srcs = ["workloads.cc"],
    hdrs = ["workloads.h"],
    copts = UNOPTIMISED,
    visibility = [
        "//bench:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:nf4",
        "//ir:rounding",
        "//runtime:interfaces",
        "@abseil",
    ],
)
