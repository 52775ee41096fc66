load("//tools:rules.bzl", "sw_binary", "sw_library")

package(default_visibility = ["//visibility:public"])

sw_binary(
    name = "shardwright",
    srcs = ["//train/cli:shardwright.cc"],
    deps = [
        "//train/cli:main",
        "//train/cuda:platform",
    ],
)

# What a C++ program links to train a model of its own.
sw_library(
    name = "library",
    deps = [
        "//base:status",
        "//nn",
        "//nn:language_models",
        "//passes:compiler",
        "//passes:pass",
        "//train/checkpoint",
        "//train/config",
        "//train/cuda:platform",
        "//train/engine",
    ],
)
