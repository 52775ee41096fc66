load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__subpackages__",
    "//examples:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "nn",
    srcs = [
        "init.cc",
        "layers.cc",
        "model.cc",
        "module.cc",
        "optimizers.cc",
        "schedule.cc",
    ],
    hdrs = [
        "init.h",
        "layers.h",
        "model.h",
        "module.h",
        "optimizers.h",
        "schedule.h",
    ],
    deps = [
        "//base:numeric",
        "//ir:graph",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "llama",
    srcs = ["llama.cc"],
    hdrs = ["llama.h"],
    deps = [
        ":nn",
        "//ir:graph",
        "@abseil",
    ],
)
