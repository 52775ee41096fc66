load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("base"))

sw_library(
    name = "status",
    hdrs = ["status.h"],
    deps = ["@abseil"],
)

sw_library(
    name = "numeric",
    hdrs = [
        "bfloat16.h",
        "float16.h",
        "float8.h",
        "host_device.h",
        "integer.h",
        "philox.h",
    ],
)

sw_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = ["@abseil"],
)

sw_library(
    name = "warning",
    srcs = ["warning.cc"],
    hdrs = ["warning.h"],
)

sw_library(
    name = "call_site",
    srcs = ["call_site.cc"],
    hdrs = ["call_site.h"],
    deps = [
        ":status",
        "@abseil",
    ],
)

sw_library(
    name = "registry",
    hdrs = ["registry.h"],
    deps = [
        ":status",
        ":text",
        "@abseil",
    ],
)

sw_library(
    name = "version",
    hdrs = ["version.h"],
)

sw_library(
    name = "shared_string",
    srcs = ["shared_string.cc"],
    hdrs = ["shared_string.h"],
)
