load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "fp8",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//passes:pass",
        "//passes/fusion",
        "//passes/rewrite",
        "@abseil",
    ],
)
