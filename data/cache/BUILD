load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "cache",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:status",
        "//base:warning",
        "//io:files",
        "@abseil",
        "@xxhash",
    ],
)
