load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "nn_test",
    deps = [
        "//ir:graph",
        "//nn",
        "//nn:language_models",
        "//tests/io:testing",
        "@abseil",
    ],
)
