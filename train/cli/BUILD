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
        "arguments.cc",
        "commands.cc",
        "evaluation.cc",
        "inputs.cc",
        "main.cc",
        "model_export.cc",
        "process.cc",
        "reading_progress.cc",
        "resume.cc",
        "run_folder.cc",
        "run_log.cc",
        "sample.cc",
        "step_loop.cc",
        "tokenize.cc",
        "tokenizers.cc",
        "trainer.cc",
    ],
    hdrs = [
        "arguments.h",
        "commands.h",
        "evaluation.h",
        "inputs.h",
        "main.h",
        "model_export.h",
        "process.h",
        "reading_progress.h",
        "resume.h",
        "run_folder.h",
        "run_log.h",
        "sample.h",
        "step_loop.h",
        "tokenize.h",
        "tokenizers.h",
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
        "//comm:launched_job",
        "//nn:language_models",
        "//train/calibrate",
        "//train/checkpoint",
        "//train/config",
        "//train/data",
        "//train/engine",
        "//train/files",
        "//train/generate:choice",
        "//train/generate:predictor",
        "//train/hf",
        "//train/tokenizer",
        "@abseil",
        "@cli11",
        "@json",
    ],
)
