load("//tools:rules.bzl", "sw_test")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/**"]),
    visibility = ["//tests/train/cli:__pkg__"],
)

sw_test(
    name = "checkpoint_test",
    size = "medium",
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        "//ir:graph",
        "//nn",
        "//tests/train/engine:models",
        "//tests/train/files:testing",
        "//train/checkpoint",
        "//train/hf",
        "@abseil",
    ],
)
