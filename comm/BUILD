load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "in_process",
    srcs = ["in_process.cc"],
    hdrs = ["in_process.h"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    deps = [
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "throttled",
    srcs = ["throttled.cc"],
    hdrs = ["throttled.h"],
    deps = [
        "//base:status",
        "//runtime:interfaces",
        "//runtime:pacer",
        "@abseil",
    ],
)
