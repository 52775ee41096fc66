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
        "//tests/io:testing",
        "//tests/runtime:jitter",
    ],
)

sw_test(
    name = "launch_test",
    deps = [
        "//comm:rendezvous",
        "//platform",
        "//tests/io:testing",
    ],
)
