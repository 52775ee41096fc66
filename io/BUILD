load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("io"))

sw_library(
    name = "files",
    srcs = [
        "append_log.cc",
        "input.cc",
        "output.cc",
        "spool.cc",
    ],
    hdrs = [
        "append_log.h",
        "input.h",
        "output.h",
        "spool.h",
    ],
    linkopts = ["-pthread"],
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
        "floats.cc",
        "raw_tensor.cc",
        "safetensors.cc",
    ],
    hdrs = [
        "floats.h",
        "raw_tensor.h",
        "safetensors.h",
    ],
    deps = [
        ":files",
        ":json",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//ir:dtype",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "torch_file",
    srcs = [
        "pickle.cc",
        "torch_file.cc",
        "zip.cc",
    ],
    hdrs = [
        "byte_reader.h",
        "pickle.h",
        "torch_file.h",
        "zip.h",
    ],
    deps = [
        ":files",
        ":json",
        ":safetensors",
        "//base:status",
        "//ir:type",
        "@abseil",
    ],
)
