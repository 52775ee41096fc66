load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "snippets_test",
    deps = [
        "//:library",
        "//tests/train/files:testing",
    ],
)
