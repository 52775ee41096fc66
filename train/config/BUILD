load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "values",
    srcs = [
        "document.cc",
        "hjson.cc",
        "node.cc",
        "values.cc",
    ],
    hdrs = [
        "document.h",
        "hjson.h",
        "node.h",
        "values.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base:status",
        "//ir:type",
        "//train/files",
        "@abseil",
        "@json",
        "@yaml_cpp",
    ],
)

sw_library(
    name = "config",
    srcs = [
        "config.cc",
        "idle.cc",
        "import.cc",
        "import_accelerate.cc",
        "import_batch.cc",
        "import_deepspeed.cc",
        "import_optimizer.cc",
        "import_zero.cc",
        "key_values.cc",
        "overlay.cc",
        "profile.cc",
        "reference.cc",
        "schema.cc",
    ],
    hdrs = [
        "config.h",
        "engine_options.h",
        "idle.h",
        "import.h",
        "import_rules.h",
        "key_values.h",
        "overlay.h",
        "profile.h",
        "reference.h",
        "schema.h",
    ],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//train:__subpackages__",
    ],
    deps = [
        ":values",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//nn",
        "//passes:machine",
        "//train/engine",
        "//train/engine:options",
        "//train/hf",
        "@abseil",
    ],
)
