load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "readers_test",
    size = "medium",
    srcs = [
        "mutator.cc",
        "mutator.h",
        "readers_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//ir:text",
        "//ir:verifier",
        "//tests/train/files:testing",
        "//train/config",
        "//train/config:values",
        "//train/data",
        "//train/files",
        "//train/hf",
        "@abseil",
        "@json",
    ],
)
