load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//passes:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//ir:graph",
        "//kernels/catalog",
        "//passes",
        "//passes:pass",
    ],
)
