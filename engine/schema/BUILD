load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("engine"))

sw_library(
    name = "schema",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:status",
        "//ir:type",
        "@abseil",
    ],
)
