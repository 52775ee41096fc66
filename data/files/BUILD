load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "files",
    srcs = [
        "byte_stream.cc",
        "decompressor.cc",
        "folders.cc",
        "formats.cc",
        "json_rows.cc",
        "names.cc",
        "rows.cc",
        "sniff.cc",
        "token_file.cc",
    ],
    hdrs = [
        "byte_stream.h",
        "decompressor.h",
        "folders.h",
        "formats.h",
        "json_rows.h",
        "limits.h",
        "names.h",
        "rows.h",
        "sniff.h",
        "token_file.h",
    ],
    local_defines = ["ZLIB_CONST"],
    deps = [
        "//base:status",
        "//base:text",
        "//io:files",
        "//io:json",
        "@abseil",
        "@zlib",
        "@zstd",
    ],
)
