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
    name = "generate",
    srcs = [
        "generation_config.cc",
        "generator.cc",
        "text_stream.cc",
    ],
    hdrs = [
        "generation_config.h",
        "generator.h",
        "text_stream.h",
    ],
    deps = [
        ":choice",
        "//base:status",
        "//base:warning",
        "//data/tokenizer",
        "//engine:core",
        "//engine/generation",
        "//io:json",
        "@abseil",
    ],
)
