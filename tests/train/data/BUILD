load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "data_test",
    deps = [
        "//tests/train/files:testing",
        "//train/data",
    ],
)
