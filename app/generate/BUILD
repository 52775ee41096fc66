load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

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
        "//engine:core",
        "//models/hf",
        "//nn:language_models",
        "@abseil",
    ],
)
