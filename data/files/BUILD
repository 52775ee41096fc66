load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "files",
    srcs = [
        "arrow_module.cc",
        "byte_stream.cc",
        "columnar_rows.cc",
        "csv_quotes.cc",
        "csv_rows.cc",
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
        "arrow_module.h",
        "byte_stream.h",
        "columnar_rows.h",
        "csv_quotes.h",
        "csv_rows.h",
        "decompressor.h",
        "folders.h",
        "formats.h",
        "json_rows.h",
        "names.h",
        "rows.h",
        "sniff.h",
        "token_file.h",
    ],
    data = ["//data/files/arrow:libshardwright_arrow.so"],
    linkopts = ["-ldl"],
    local_defines = ["ZLIB_CONST"],
    deps = [
        ":shared_with_arrow",
        "//base:status",
        "//base:text",
        "//data/files/arrow:interface",
        "//io:files",
        "//io:json",
        "@abseil",
        "@zlib",
        "@zstd",
    ],
)

sw_library(
    name = "shared_with_arrow",
    hdrs = [
        "json_string.h",
        "limits.h",
    ],
    visibility = ["//data/files:__subpackages__"],
)
