load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "partition",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:nf4",
        "//ir:type",
        "//passes:pass",
        "@abseil",
    ],
)
