load("//tools:rules.bzl", "sw_library")

package(default_visibility = ["//tests:__subpackages__"])

exports_files(
    ["shardwright.cc"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
)

sw_library(
    name = "progress",
    srcs = ["progress.cc"],
    hdrs = [
        "progress.h",
        "step_record.h",
    ],
    deps = [
        "//train/engine:core",
        "@abseil",
    ],
)

sw_library(
    name = "plan_report",
    srcs = [
        "format.cc",
        "layer_report.cc",
        "plan_json.cc",
        "plan_report.cc",
    ],
    hdrs = [
        "format.h",
        "layer_report.h",
        "plan_json.h",
        "plan_report.h",
        "plan_terms.h",
    ],
    deps = [
        "//base:text",
        "//train/engine:options",
        "@abseil",
        "@json",
    ],
)

# The command without main(), so that a test can link it against other platforms.
sw_library(
    name = "main",
    srcs = [
        "commands.cc",
        "main.cc",
        "process.cc",
        "run_folder.cc",
        "trainer.cc",
    ],
    hdrs = [
        "commands.h",
        "main.h",
        "process.h",
        "run_folder.h",
        "trainer.h",
    ],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":plan_report",
        ":progress",
        "//base:status",
        "//base:text",
        "//nn:llama",
        "//train/calibrate",
        "//train/config",
        "//train/data",
        "//train/engine",
        "//train/files",
        "//train/hf",
        "@abseil",
        "@cli11",
        "@json",
    ],
)
