load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "values",
    srcs = [
        "document.cc",
        "node.cc",
        "values.cc",
    ],
    hdrs = [
        "document.h",
        "node.h",
        "values.h",
    ],
    deps = [
        "//base:status",
        "//ir:type",
        "//train/files",
        "@abseil",
        "@yaml_cpp",
    ],
)

sw_library(
    name = "config",
    srcs = [
        "config.cc",
        "profile.cc",
        "schema.cc",
    ],
    hdrs = [
        "config.h",
        "profile.h",
        "schema.h",
    ],
    visibility = [
        "//:__pkg__",
        "//bench:__subpackages__",
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        ":values",
        "//base:status",
        "//base:text",
        "//passes:machine",
        "//train/engine:options",
        "//train/hf",
        "@abseil",
    ],
)
