load("//tools:rules.bzl", "sw_library")

# Nothing else in app/ may depend on the command line.
package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
])

exports_files(["shardwright.cc"])

# The command without main(), so that a test can link it against other platforms.
sw_library(
    name = "main",
    srcs = glob(
        ["*.cc"],
        exclude = ["shardwright.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//app/config",
        "//app/config/load",
        "//app/doctor",
        "//app/generate",
        "//app/report",
        "//app/report:plan_page",
        "//app/trainer",
        "//app/trainer:progress",
        "//base:status",
        "//base:text",
        "//base:version",
        "//data",
        "//engine:core",
        "//hub:name",
        "//io:files",
        "//ir:dtype",
        "//ir:type",
        "//models/hf",
        "//nn:preferences",
        "//platform",
        "//platform/calibrate",
        "@abseil",
        "@cli11",
        "@json",
    ],
)
