load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("comm"))

sw_library(
    name = "collective",
    hdrs = ["collective.h"],
    deps = [
        "//base:numeric",
        "//base:text",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "deadline",
    srcs = ["deadline.cc"],
    hdrs = ["deadline.h"],
    linkopts = ["-pthread"],
    deps = ["@abseil"],
)

sw_library(
    name = "barrier",
    srcs = ["barrier.cc"],
    hdrs = ["barrier.h"],
    deps = [
        ":deadline",
        "@abseil",
    ],
)

sw_library(
    name = "in_process",
    srcs = ["in_process.cc"],
    hdrs = ["in_process.h"],
    deps = [
        ":collective",
        "//base:status",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    deps = [
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "launched_job",
    srcs = [
        "launched_job.cc",
        "launcher.cc",
    ],
    hdrs = [
        "launched_job.h",
        "launcher.h",
    ],
    deps = [
        ":deadline",
        ":job",
        "//base:status",
        "//runtime:interfaces",
        "@abseil",
    ],
)

sw_library(
    name = "rendezvous",
    srcs = ["rendezvous.cc"],
    hdrs = ["rendezvous.h"],
    deps = [
        ":deadline",
        ":launched_job",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "throttled",
    srcs = ["throttled.cc"],
    hdrs = ["throttled.h"],
    deps = [
        "//base:status",
        "//runtime:interfaces",
        "//runtime:pacer",
        "@abseil",
    ],
)
