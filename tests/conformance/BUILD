load("//tools:rules.bzl", "sw_test", "sw_test_library")

package(default_visibility = ["//tests:__subpackages__"])

sw_test_library(
    name = "cpu_backend",
    hdrs = ["cpu_backend.h"],
    deps = [
        "//conformance",
        "//kernels/cpu:kernels",
        "//runtime/cpu:device",
    ],
)

sw_test(
    name = "harness_test",
    deps = [
        ":cpu_backend",
        "//conformance",
        "//ir:graph",
    ],
)
