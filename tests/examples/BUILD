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
        "simpo",
        "spirals",
        "transformer",
    ]],
    deps = [
        "//tests/app/cli:subprocess",
        "//tests/app/cli:user",
        "//tests/io:testing",
        "@abseil",
    ],
)
