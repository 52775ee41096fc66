load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "jitter",
    hdrs = ["jitter.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//runtime/cpu:device"],
)

sw_test_library(
    name = "programs",
    srcs = ["programs.cc"],
    hdrs = ["programs.h"],
    deps = [
        ":jitter",
        "//comm:in_process",
        "//ir:program",
        "//ir:race_verifier",
        "//ir:text",
        "//kernels/cpu:kernels",
        "//passes/memory",
        "//runtime:interfaces",
        "//tests/io:testing",
    ],
)

sw_test_library(
    name = "open_files",
    hdrs = ["open_files.h"],
    visibility = ["//tests:__subpackages__"],
)

sw_test_library(
    name = "tiers",
    srcs = ["tiers.cc"],
    hdrs = ["tiers.h"],
    visibility = ["//tests/cuda:__pkg__"],
    deps = [
        ":open_files",
        ":programs",
        "//runtime:executor",
        "//runtime:interfaces",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_test(
    name = "disk_test",
    linkopts = [
        "-pthread",
        # The test puts a poorer file system behind these.
        "-Wl,--wrap=open,--wrap=fallocate,--wrap=pwrite",
    ],
    tags = ["asan"],
    deps = [
        ":open_files",
        "//ir:type",
        "//runtime:disk",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_test(
    name = "executor_test",
    srcs = [
        "cpu_device_test.cc",
        "executor_test.cc",
        "tiers_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":programs",
        ":tiers",
        "//runtime:executor",
        "//runtime/cpu:device",
        "//tests/io:testing",
    ],
)
