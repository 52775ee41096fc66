load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "choice",
    srcs = ["choice.cc"],
    hdrs = ["choice.h"],
    deps = [
        "//base:numeric",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "predictor",
    srcs = ["predictor.cc"],
    hdrs = ["predictor.h"],
    deps = [
        "//base:status",
        "//nn:language_models",
        "//train/engine:core",
        "//train/hf",
        "@abseil",
    ],
)
