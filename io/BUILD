load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("io"))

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

sw_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        ":files",
        "//base:status",
        "@abseil",
        "@json",
    ],
)

sw_library(
    name = "safetensors",
    srcs = [
        "safetensors.cc",
        "weight_type.cc",
    ],
    hdrs = [
        "safetensors.h",
        "weight_type.h",
    ],
    deps = [
        ":files",
        ":json",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//ir:type",
        "@abseil",
    ],
)
