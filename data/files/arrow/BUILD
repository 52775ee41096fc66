load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "sw_binary", "sw_library")

package(default_visibility = ["//visibility:private"])

sw_library(
    name = "interface",
    hdrs = ["interface.h"],
    visibility = ["//data/files:__pkg__"],
)

sw_library(
    name = "readers",
    srcs = [
        "csv.cc",
        "row_writer.cc",
        "scan.cc",
    ],
    hdrs = [
        "row_writer.h",
        "scanned_file.h",
    ],
    # Arrow's libraries have no sanitizer in them, and hide the type information of some classes.
    copts = LIGHTLY_OPTIMISED + [
        "-fno-sanitize=vptr",
        "-fvisibility=hidden",
    ],
    deps = [
        ":interface",
        "//data/files:shared_with_arrow",
        "@arrow",
    ],
    alwayslink = True,
)

# //data/files opens this at first use, so a program starts without Arrow.
sw_binary(
    name = "libshardwright_arrow.so",
    linkshared = True,
    visibility = [
        "//:__pkg__",
        "//data/files:__pkg__",
    ],
    deps = [":readers"],
)
