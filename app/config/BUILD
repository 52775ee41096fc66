load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

sw_library(
    name = "document",
    srcs = [
        "document.cc",
        "tree.cc",
    ],
    hdrs = [
        "document.h",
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
        "adapter_keys.cc",
        "compare.cc",
        "config.cc",
        "data_values.cc",
        "key_values.cc",
        "objective_keys.cc",
        "profile.cc",
        "reference.cc",
        "resolve.cc",
        "schema.cc",
    ],
    hdrs = [
        "adapter_keys.h",
        "compare.h",
        "config.h",
        "data_values.h",
        "key_values.h",
        "objective_keys.h",
        "profile.h",
        "reference.h",
        "resolve.h",
        "schema.h",
    ],
    deps = [
        ":document",
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//engine",
        "//engine:options",
        "//engine/schema",
        "//hub:name",
        "//models/hf",
        "//nn:lora",
        "//passes:costs",
        "//planner:machines",
        "@abseil",
    ],
)
