load("//tools:rules.bzl", "sw_test", "sw_test_library")

package(default_visibility = ["//tests:__subpackages__"])

sw_test_library(
    name = "harness",
    srcs = [
        "array.cc",
        "harness.cc",
        "interpreter.cc",
        "table.cc",
    ] + glob(["cases/*.cc"]),
    hdrs = [
        "array.h",
        "cases/families.h",
        "harness.h",
        "interpreter.h",
        "table.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_test_library(
    name = "cpu_backend",
    hdrs = ["cpu_backend.h"],
    deps = [
        ":harness",
        "//kernels/cpu:kernels",
        "//runtime/cpu:device",
    ],
)

sw_test(
    name = "harness_test",
    deps = [
        ":cpu_backend",
        ":harness",
        "//ir:graph",
    ],
)
