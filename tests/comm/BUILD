load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "in_process_test",
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        "//comm:in_process",
        "//kernels/cpu:kernels",
        "//tests/runtime:jitter",
        "//tests/train/files:testing",
    ],
)
