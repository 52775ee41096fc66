load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "data",
    srcs = [
        "dataset.cc",
        "encoding.cc",
        "formats.cc",
        "json_lines.cc",
        "loader.cc",
        "packing.cc",
        "sample_set.cc",
        "sampler.cc",
        "shards.cc",
        "token_file.cc",
        "token_stream.cc",
    ],
    hdrs = [
        "dataset.h",
        "encoding.h",
        "formats.h",
        "json_lines.h",
        "loader.h",
        "packing.h",
        "sample_set.h",
        "sampler.h",
        "shards.h",
        "token_file.h",
        "token_stream.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//nn:language_models",
        "//train/engine:options",
        "//train/files",
        "//train/hf:json",
        "//train/tokenizer",
        "@abseil",
        "@json",
    ],
)
