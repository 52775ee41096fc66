load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "spirals_test",
    data = [
        "//examples:spirals",
        "//examples:spirals.yaml",
    ],
    deps = [
        "//tests/train/cli:subprocess",
        "@abseil",
    ],
)
