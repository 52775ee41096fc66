load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "slice",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:joined",
        "//passes:pass",
        "//passes/fusion",
    ],
)
