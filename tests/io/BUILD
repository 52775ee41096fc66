load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "sw_test", "sw_test_library")

sw_test_library(
    name = "testing",
    srcs = ["testing.cc"],
    hdrs = ["testing.h"],
    copts = LIGHTLY_OPTIMISED,
    visibility = ["//tests:__subpackages__"],
    deps = ["@abseil"],
)

sw_test(
    name = "files_test",
    deps = [
        ":testing",
        "//io:files",
        "@abseil",
    ],
)
