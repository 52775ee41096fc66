load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "snippets_test",
    data = ["//tests/parity:fixture"],
    deps = [
        "//:library",
        "//tests/io:testing",
    ],
)
