load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("models"))

sw_library(
    name = "family",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:status",
        "//base:text",
        "//io:json",
        "//ir:type",
        "//nn:decoder",
        "//nn:language_models",
        "@abseil",
    ],
)
