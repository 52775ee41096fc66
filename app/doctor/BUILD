load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

sw_library(
    name = "doctor",
    srcs = ["doctor.cc"],
    hdrs = ["doctor.h"],
    deps = [
        "//base:status",
        "//base:version",
        "//comm/mpi",
        "//conformance",
        "//engine",
        "//engine:core",
        "//ir:type",
        "//platform",
        "@abseil",
    ],
)
