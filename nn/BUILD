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
        "loss_scale.cc",
        "model.cc",
        "module.cc",
        "optimizers.cc",
        "schedule.cc",
    ],
    hdrs = [
        "init.h",
        "layers.h",
        "loss_scale.h",
        "model.h",
        "module.h",
        "optimizers.h",
        "schedule.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "language_models",
    srcs = [
        "gpt2.cc",
        "language_model.cc",
        "llama.cc",
        "rotary.cc",
    ],
    hdrs = [
        "gpt2.h",
        "language_model.h",
        "llama.h",
        "rotary.h",
    ],
    deps = [
        ":experts",
        ":nn",
        "//ir:graph",
        "@abseil",
    ],
)

sw_library(
    name = "experts",
    srcs = ["experts.cc"],
    hdrs = ["experts.h"],
    deps = [
        ":nn",
        "//ir:experts",
        "//ir:graph",
        "@abseil",
    ],
)
