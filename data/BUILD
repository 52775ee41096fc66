load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "data",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//data/cache",
        "//data/encoding",
        "//data/files",
        "//io:files",
        "//io:json",
        "//nn",
        "//nn:language_models",
        "//nn:preferences",
        "@abseil",
    ],
)
