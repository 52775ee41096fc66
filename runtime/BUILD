load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("runtime"))

sw_library(
    name = "interfaces",
    hdrs = [
        "backend.h",
        "communicator.h",
        "device.h",
        "kernel.h",
    ],
    deps = [
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "disk",
    srcs = ["disk.cc"],
    hdrs = ["disk.h"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "pacer",
    srcs = ["pacer.cc"],
    hdrs = ["pacer.h"],
    deps = [
        ":interfaces",
        "//base:status",
        "//runtime/cpu:device",
        "@abseil",
    ],
)

sw_library(
    name = "rank_resources",
    srcs = [
        "arenas.cc",
        "disk_arena.cc",
        "rank_resources.cc",
    ],
    hdrs = [
        "arenas.h",
        "disk_arena.h",
        "rank_resources.h",
    ],
    deps = [
        ":disk",
        ":interfaces",
        ":pacer",
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:program",
        "//ir:type",
        "//runtime/cpu:device",
        "@abseil",
    ],
)

sw_library(
    name = "executor",
    srcs = [
        "executor.cc",
        "recorder.cc",
        "stretches.cc",
    ],
    hdrs = [
        "executor.h",
        "recorder.h",
        "stretches.h",
    ],
    deps = [
        ":interfaces",
        ":rank_resources",
        ":stream_clock",
        "//base:status",
        "//base:warning",
        "//ir:graph",
        "//ir:program",
        "//runtime/cpu:device",
        "@abseil",
    ],
)

sw_library(
    name = "stream_clock",
    hdrs = ["stream_clock.h"],
    deps = [
        ":interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "custom_kernels",
    srcs = ["custom_kernels.cc"],
    hdrs = ["custom_kernels.h"],
    deps = [
        ":interfaces",
        "//base:registry",
        "@abseil",
    ],
)

sw_library(
    name = "shared_library",
    srcs = ["shared_library.cc"],
    hdrs = ["shared_library.h"],
    linkopts = ["-ldl"],
    deps = [
        "//base:status",
        "@abseil",
    ],
)
