load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "encoding",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    deps = [
        "//base:status",
        "//base:text",
        "//base:version",
        "//data/chat",
        "//data/files",
        "//data/tokenizer",
        "//io:files",
        "//io:json",
        "@abseil",
        "@json",
    ],
)
