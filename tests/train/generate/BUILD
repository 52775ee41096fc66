load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "choice_test",
    deps = [
        "//tests/train/files:testing",
        "//train/generate:choice",
    ],
)
