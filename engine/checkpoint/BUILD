load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("engine"))

sw_library(
    name = "checkpoint",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:numeric",
        "//base:status",
        "//comm:deadline",
        "//comm:job",
        "//engine:core",
        "//engine:options",
        "//io:files",
        "//io:json",
        "//io:safetensors",
        "//ir:nf4",
        "//ir:type",
        "@abseil",
        "@json",
    ],
)
