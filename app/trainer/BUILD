load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

sw_library(
    name = "progress",
    srcs = [
        "heartbeat.cc",
        "progress.cc",
        "step_work.cc",
    ],
    hdrs = [
        "heartbeat.h",
        "progress.h",
        "step_record.h",
        "step_work.h",
    ],
    deps = [
        "//app/report",
        "//comm:launched_job",
        "//engine:core",
        "//nn:language_models",
        "//nn:preferences",
        "@abseil",
    ],
)

sw_library(
    name = "reference_scores",
    srcs = ["reference_scores.cc"],
    hdrs = ["reference_scores.h"],
    deps = [
        "//base:status",
        "//data/cache",
        "//nn",
        "//nn:language_models",
        "//nn:preferences",
        "@abseil",
    ],
)

sw_library(
    name = "trainer",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "heartbeat.cc",
            "progress.cc",
            "reference_scores.cc",
            "step_work.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "heartbeat.h",
            "progress.h",
            "reference_scores.h",
            "step_record.h",
            "step_work.h",
        ],
    ),
    deps = [
        ":progress",
        ":reference_scores",
        "//app/config",
        "//app/config/load",
        "//app/generate",
        "//app/report",
        "//app/report:run",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//base:warning",
        "//comm:job",
        "//comm:launched_job",
        "//data",
        "//data/cache",
        "//data/chat",
        "//data/encoding",
        "//data/tokenizer",
        "//engine",
        "//engine:core",
        "//engine/checkpoint",
        "//hub",
        "//hub:name",
        "//io:files",
        "//io:json",
        "//ir:type",
        "//models/hf",
        "//nn:language_models",
        "//nn:lora",
        "//nn:preferences",
        "//platform",
        "@abseil",
        "@json",
    ],
)
