load("//tools:rules.bzl", "sw_library")

# By itself, so that choosing a profile does not link the kernels.
sw_library(
    name = "processor",
    srcs = ["processor.cc"],
    hdrs = ["processor.h"],
    visibility = [
        "//platform:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["@onednn"],
)

sw_library(
    name = "kernels",
    srcs = glob(
        ["*.cc"],
        exclude = ["processor.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["processor.h"],
    ),
    implementation_deps = [
        ":processor",
        "//ir:nf4",
        "//kernels/cpu/avx512",
        "//kernels/parts",
    ],
    visibility = [
        "//platform:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:rounding",
        "//ir:type",
        "//kernels:common",
        "//kernels/catalog",
        "//kernels/catalog:delta_rule_workspace",
        "//kernels/cpu/simd",
        "//kernels/joined",
        "//runtime:custom_kernels",
        "//runtime:interfaces",
        "//runtime/cpu:device",
        "@abseil",
        "@highway",
        "@onednn",
    ],
)
