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
        "inputs.cc",
        "main.cc",
        "model_export.cc",
        "process.cc",
        "resume.cc",
        "run_folder.cc",
        "run_log.cc",
        "step_loop.cc",
        "trainer.cc",
    ],
    hdrs = [
        "commands.h",
        "inputs.h",
        "main.h",
        "model_export.h",
        "process.h",
        "resume.h",
        "run_folder.h",
        "run_log.h",
        "step_loop.h",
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
        "//comm:job",
        "//nn:llama",
        "//train/calibrate",
        "//train/checkpoint",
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
