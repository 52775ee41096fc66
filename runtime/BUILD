load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//bench:__subpackages__",
    "//comm:__subpackages__",
    "//kernels:__subpackages__",
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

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
        "stretches.cc",
    ],
    hdrs = [
        "executor.h",
        "stretches.h",
    ],
    deps = [
        ":interfaces",
        ":rank_resources",
        "//base:status",
        "//base:warning",
        "//ir:graph",
        "//ir:program",
        "@abseil",
    ],
)
