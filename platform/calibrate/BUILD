load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("platform"))

sw_library(
    name = "calibrate",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:program",
        "//ir:type",
        "//kernels/catalog",
        "//passes:costs",
        "//planner:simulator",
        "//platform",
        "//platform:cpu",
        "//runtime:disk",
        "@abseil",
    ],
)
