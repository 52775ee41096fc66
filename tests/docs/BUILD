load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "snippets_test",
    deps = [
        "//:library",
        "//tests/io:testing",
    ],
)
