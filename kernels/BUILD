load("//tools:rules.bzl", "sw_library")

sw_library(
    name = "attention_mask",
    hdrs = [
        "attention_heads.h",
        "attention_mask.h",
    ],
    visibility = [
        "//kernels:__subpackages__",
        "//tests/rig:__pkg__",
    ],
    deps = [
        "//base:numeric",
        "//runtime:interfaces",
    ],
)

sw_library(
    name = "products",
    hdrs = ["products.h"],
    visibility = ["//kernels:__subpackages__"],
    deps = ["//runtime:interfaces"],
)

sw_library(
    name = "routing_rules",
    hdrs = ["routing_rules.h"],
    visibility = ["//kernels:__subpackages__"],
    deps = ["//base:numeric"],
)
