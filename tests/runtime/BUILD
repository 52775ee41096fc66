load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "jitter",
    hdrs = ["jitter.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//runtime/cpu:device"],
)

sw_test(
    name = "executor_test",
    srcs = [
        "cpu_device_test.cc",
        "executor_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":jitter",
        "//comm:in_process",
        "//ir:text",
        "//kernels/cpu:kernels",
        "//passes:placement",
        "//runtime:executor",
        "//runtime/cpu:device",
        "//tests/train/files:testing",
    ],
)
