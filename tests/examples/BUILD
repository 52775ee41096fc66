load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "examples_test",
    size = "medium",
    timeout = "long",
    data = ["//examples:" + name for name in [
        "custom_op",
        "custom_pass",
        "custom_trainer",
        "files",
        "spirals",
        "transformer",
    ]],
    deps = [
        "//tests/train/cli:subprocess",
        "//tests/train/cli:user",
        "//tests/train/files:testing",
        "@abseil",
    ],
)
