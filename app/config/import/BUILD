load("//tools:rules.bzl", "sw_library")

# The importers use //app/config, and only the loader uses them.
package(default_visibility = [
    "//app/config/load:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "import",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//app/config",
        "//app/config:document",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//engine:core",
        "//engine/schema",
        "@abseil",
        "@json",
    ],
)
