load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("models"))

sw_library(
    name = "qwen3_5",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//models/family",
        "//models/llama",
        "@abseil",
    ],
)
