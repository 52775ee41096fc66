load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "sw_test", "sw_test_library")

sw_test_library(
    name = "models",
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    copts = LIGHTLY_OPTIMISED,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//ir:graph",
        "//nn",
        "//nn:language_models",
        "//tests/train/files:testing",
        "//train/engine",
    ],
)

sw_test(
    name = "engine_test",
    size = "medium",
    timeout = "long",
    srcs = [
        "engine_test.cc",
        "gradients_test.cc",
        "host_test.cc",
        "planning_test.cc",
        "random_models_test.cc",
    ],
    copts = LIGHTLY_OPTIMISED,
    deps = [
        ":models",
        "//ir:graph",
        "//passes",
        "//passes:compiler",
        "//passes:pass",
        "//tests/train/files:testing",
        "//train/engine",
        "//train/engine:host",
        "@abseil",
    ],
)

sw_test(
    name = "layers_test",
    size = "medium",
    srcs = [
        "attention_test.cc",
        "experts_test.cc",
    ],
    deps = [
        ":models",
        "//ir:experts",
        "//ir:graph",
        "//nn",
        "//nn:experts",
        "//tests/train/files:testing",
        "@abseil",
    ],
)

sw_test(
    name = "offload_test",
    size = "medium",
    timeout = "eternal",
    copts = LIGHTLY_OPTIMISED,
    deps = [
        ":models",
        "//ir:graph",
        "//passes:compiler",
        "//passes/plan",
        "//tests/train/files:testing",
        "@abseil",
    ],
)

sw_test(
    name = "precision_test",
    size = "medium",
    deps = [
        ":models",
        "//ir:graph",
        "//nn",
        "//tests/train/files:testing",
        "@abseil",
    ],
)

sw_test(
    name = "overlap_test",
    size = "medium",
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":models",
        "//tests/runtime:jitter",
        "//tests/train/files:testing",
        "//train/engine:platform",
    ],
)

sw_test(
    name = "fusion_test",
    size = "medium",
    deps = [
        ":models",
        "//ir:graph",
        "//nn:language_models",
        "//passes:compiler",
        "//tests/train/files:testing",
        "//train/engine",
    ],
)
