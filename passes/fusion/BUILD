load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//ir:grouped_form"],
    deps = [
        "//base:numeric",
        "//ir:graph",
        "//ir:joined",
        "//kernels/catalog",
        "//passes:pass",
        "//passes/rewrite",
        "@abseil",
    ],
)
