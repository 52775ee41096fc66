load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "cache_test",
    tags = ["asan"],
    deps = [
        "//data/cache",
        "//tests/io:testing",
    ],
)
