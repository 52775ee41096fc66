load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "doctor",
    srcs = ["doctor.cc"],
    hdrs = ["doctor.h"],
    visibility = [
        "//tests:__subpackages__",
        "//train/cli:__pkg__",
    ],
    deps = [
        "//base:status",
        "//base:version",
        "//comm/mpi",
        "//conformance",
        "//ir:type",
        "//train/engine",
        "//train/engine:core",
        "//train/engine:platform",
        "@abseil",
    ],
)
