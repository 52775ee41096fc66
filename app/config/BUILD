load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

sw_library(
    name = "document",
    srcs = [
        "document.cc",
        "hjson.cc",
        "tree.cc",
    ],
    hdrs = [
        "document.h",
        "hjson.h",
        "tree.h",
    ],
    deps = [
        "//base:status",
        "//engine/schema",
        "//io:files",
        "//ir:type",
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
    deps = [
        ":document",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//engine",
        "//engine:core",
        "//engine:options",
        "//engine/schema",
        "//models/hf",
        "//nn",
        "//passes:costs",
        "//planner:machines",
        "@abseil",
    ],
)
