load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "//base:status",
        "//train/files",
        "@abseil",
        "@json",
    ],
)

sw_library(
    name = "hf",
    srcs = [
        "companions.cc",
        "config.cc",
        "config_fields.cc",
        "custom_family.cc",
        "export.cc",
        "family.cc",
        "gpt2_family.cc",
        "llama_families.cc",
        "model_folder.cc",
        "rotary_fields.cc",
        "safetensors.cc",
        "source.cc",
        "stored_names.cc",
        "tokenizer_files.cc",
        "weight_type.cc",
        "weights.cc",
    ],
    hdrs = [
        "companions.h",
        "config.h",
        "config_fields.h",
        "export.h",
        "family.h",
        "model_family.h",
        "model_folder.h",
        "rotary_fields.h",
        "safetensors.h",
        "source.h",
        "stored_names.h",
        "tokenizer_files.h",
        "weight_type.h",
        "weights.h",
    ],
    deps = [
        ":json",
        "//base:call_site",
        "//base:numeric",
        "//base:registry",
        "//base:status",
        "//base:text",
        "//ir:type",
        "//nn",
        "//nn:language_models",
        "//train/engine:core",
        "//train/files",
        "@abseil",
        "@json",
    ],
)
