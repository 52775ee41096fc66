load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__subpackages__",
    "//examples:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "hf",
    srcs = [
        "config.cc",
        "config_fields.cc",
        "export.cc",
        "json.cc",
        "safetensors.cc",
        "source.cc",
        "weight_type.cc",
        "weights.cc",
    ],
    hdrs = [
        "config.h",
        "config_fields.h",
        "export.h",
        "json.h",
        "safetensors.h",
        "source.h",
        "weight_type.h",
        "weights.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//ir:type",
        "//nn",
        "//nn:llama",
        "//train/engine:core",
        "//train/files",
        "@abseil",
        "@json",
    ],
)
