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

sw_test(
    name = "launch_test",
    deps = [
        "//comm:rendezvous",
        "//tests/train/files:testing",
        "//train/engine:seat",
    ],
)
