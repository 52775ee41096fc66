load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "plan",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//passes",
        "//passes:compiler",
        "//passes:costs",
        "//passes:pass",
        "@abseil",
    ],
)
