load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "data",
    srcs = [
        "columns.cc",
        "dataset.cc",
        "encoding.cc",
        "json_lines.cc",
        "loader.cc",
        "packing.cc",
        "sample_set.cc",
        "sampler.cc",
        "shards.cc",
        "token_stream.cc",
    ],
    hdrs = [
        "columns.h",
        "dataset.h",
        "encoding.h",
        "json_lines.h",
        "loader.h",
        "packing.h",
        "record.h",
        "sample_set.h",
        "sampler.h",
        "shards.h",
        "token_stream.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//data/files",
        "//data/tokenizer",
        "//io:files",
        "//io:json",
        "//nn",
        "//nn:language_models",
        "@abseil",
        "@json",
    ],
)
