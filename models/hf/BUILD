load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("models"))

# Protobuf's headers are slow to compile, so they stay out of the main unit.
sw_library(
    name = "sentencepiece",
    srcs = ["sentencepiece.cc"],
    hdrs = ["sentencepiece.h"],
    deps = [
        "//base:status",
        "//io:json",
        "@abseil",
        "@sentencepiece",
    ],
)

sw_library(
    name = "hf",
    srcs = glob(
        ["*.cc"],
        exclude = ["sentencepiece.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["sentencepiece.h"],
    ),
    deps = [
        ":sentencepiece",
        "//base:call_site",
        "//base:numeric",
        "//base:registry",
        "//base:status",
        "//base:text",
        "//io:files",
        "//io:json",
        "//io:safetensors",
        "//io:torch_file",
        "//ir:dtype",
        "//ir:type",
        "//models:registry",
        "//models/family",
        "//nn:lora",
        "@abseil",
    ],
)
