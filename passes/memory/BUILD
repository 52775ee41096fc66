load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "memory",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//ir:joined",
        "//ir:nf4",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:program",
        "//ir:type",
        "//kernels/catalog",
        "//passes:costs",
        "@abseil",
    ],
)
