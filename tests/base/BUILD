load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "base_test",
    deps = [
        "//base:numeric",
        "//base:text",
    ],
)
