load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("platform"))

sw_library(
    name = "platform",
    srcs = [
        "host.cc",
        "platform.cc",
        "process_placement.cc",
    ],
    hdrs = [
        "host.h",
        "platform.h",
        "process_placement.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//comm:deadline",
        "//comm:launched_job",
        "//ir:type",
        "//runtime:interfaces",
        "//runtime:stream_clock",
        "@abseil",
    ],
)

sw_library(
    name = "cpu_profile",
    srcs = ["cpu_profile.cc"],
    hdrs = ["cpu_profile.h"],
    deps = [
        "//kernels/cpu:processor",
        "//passes:costs",
    ],
)

sw_library(
    name = "cpu",
    srcs = ["cpu_platform.cc"],
    deps = [
        ":platform",
        "//base:status",
        "//base:text",
        "//comm:in_process",
        "//comm:launched_job",
        "//kernels/cpu:kernels",
        "//runtime/cpu:device",
    ],
    alwayslink = True,
)
