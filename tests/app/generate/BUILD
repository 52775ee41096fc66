load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "choice_test",
    deps = [
        "//app/generate:choice",
        "//tests/io:testing",
    ],
)
