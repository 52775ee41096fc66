load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "mutator",
    srcs = ["mutator.cc"],
    hdrs = ["mutator.h"],
    visibility = ["//tests:__subpackages__"],
)

sw_test(
    name = "readers_test",
    size = "medium",
    data = ["//tests/models/hf:published"],
    tags = ["asan"],
    deps = [
        ":mutator",
        "//app/config",
        "//app/config:document",
        "//app/config/import",
        "//app/config/load",
        "//data",
        "//engine/schema",
        "//io:safetensors",
        "//io:torch_file",
        "//ir:text",
        "//ir:verifier",
        "//models/hf",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)
