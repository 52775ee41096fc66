load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "files",
    srcs = [
        "append_log.cc",
        "input.cc",
        "lines.cc",
        "output.cc",
        "spool.cc",
    ],
    hdrs = [
        "append_log.h",
        "input.h",
        "lines.h",
        "output.h",
        "spool.h",
    ],
    deps = [
        "//base:status",
        "//base:text",
        "@abseil",
    ],
)
