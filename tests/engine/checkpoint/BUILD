load("//tools:rules.bzl", "sw_test")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/**"]),
    visibility = ["//tests/app/cli:__pkg__"],
)

sw_test(
    name = "checkpoint_test",
    size = "medium",
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        "//engine/checkpoint",
        "//io:safetensors",
        "//ir:graph",
        "//nn",
        "//tests/engine:models",
        "//tests/io:testing",
        "@abseil",
    ],
)
