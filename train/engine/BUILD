load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = [
        "batch.h",
        "options.h",
    ],
    deps = [
        "//base:status",
        "//ir:type",
        "//nn",
        "@abseil",
    ],
)

sw_library(
    name = "platform",
    srcs = ["platform.cc"],
    hdrs = ["platform.h"],
    deps = [
        "//ir:type",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "engine",
    hdrs = ["engine.h"],
    deps = [
        ":options",
        "//nn",
        "@abseil",
    ],
)
