load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("hub"))

sw_library(
    name = "name",
    srcs = ["name.cc"],
    hdrs = ["name.h"],
    deps = ["@abseil"],
)

# libcurl and libcrypto are opened at first use, so only their headers and their folder count here.
sw_library(
    name = "hub",
    srcs = glob(
        ["*.cc"],
        exclude = ["name.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["name.h"],
    ),
    deps = [
        ":name",
        "//base:status",
        "//base:text",
        "//base:version",
        "//io:files",
        "//io:json",
        "//runtime:shared_library",
        "@abseil",
        "@crypto",
        "@curl",
    ],
)
