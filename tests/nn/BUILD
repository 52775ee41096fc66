load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "nn_test",
    deps = [
        "//ir:graph",
        "//nn",
        "//nn:llama",
        "//tests/train/files:testing",
        "@abseil",
    ],
)
