load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "nn_test",
    deps = [
        "//ir:graph",
        "//models/llama",
        "//nn",
        "//tests/io:testing",
        "@abseil",
    ],
)
