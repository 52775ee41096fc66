load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("models"))

sw_library(
    name = "gpt2",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//ir:graph",
        "//models/family",
        "//nn",
        "//nn:language_models",
        "@abseil",
    ],
)
