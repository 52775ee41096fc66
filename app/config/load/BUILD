load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

sw_library(
    name = "load",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//app/config",
        "//app/config:document",
        "//app/config/import",
        "//base:status",
        "//base:text",
        "//engine:options",
        "//engine/schema",
        "//hub:name",
        "//models/hf",
        "@abseil",
    ],
)
