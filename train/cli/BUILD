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
        "signals.cc",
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
        "signals.h",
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
        ":progress",
        "//base:status",
        "//base:text",
        "//base:version",
        "//comm:job",
        "//comm:launched_job",
        "//ir:type",
        "//nn:language_models",
        "//train/calibrate",
        "//train/checkpoint",
        "//train/config",
        "//train/data",
        "//train/doctor",
        "//train/engine",
        "//train/engine:core",
        "//train/files",
        "//train/generate:choice",
        "//train/generate:predictor",
        "//train/hf",
        "//train/report",
        "//train/report:plan_page",
        "//train/report:run",
        "//train/tokenizer",
        "@abseil",
        "@cli11",
        "@json",
    ],
)
