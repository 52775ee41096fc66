load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("models"))

sw_library(
    name = "hf",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:call_site",
        "//base:registry",
        "//base:status",
        "//base:text",
        "//io:files",
        "//io:json",
        "//io:safetensors",
        "//ir:dtype",
        "//ir:type",
        "//models:registry",
        "//models/family",
        "@abseil",
    ],
)
