load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "sw_test", "sw_test_library")

sw_test_library(
    name = "models",
    srcs = ["models.cc"],
    hdrs = ["models.h"],
    copts = LIGHTLY_OPTIMISED,
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//engine",
        "//engine:core",
        "//ir:graph",
        "//models/llama",
        "//tests/io:testing",
    ],
)

sw_test_library(
    name = "slicing",
    srcs = ["slicing.cc"],
    hdrs = ["slicing.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base:status",
        "//engine:core",
        "//passes:compiler",
        "//passes/slice",
        "//tests/io:testing",
    ],
)

sw_test(
    name = "slices_test",
    size = "medium",
    deps = [
        ":models",
        ":slicing",
        "//ir:graph",
        "//nn",
        "//nn:lora",
        "//planner:machines",
        "//tests/io:testing",
        "@abseil",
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
        "//engine",
        "//engine:core",
        "//ir:graph",
        "//nn",
        "//passes:compiler",
        "//passes:pass",
        "//platform",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_test(
    name = "fp8_test",
    size = "medium",
    deps = [
        ":models",
        ":slicing",
        "//ir:graph",
        "//models/gpt2",
        "//nn",
        "//nn:lora",
        "//passes:compiler",
        "//planner:machines",
        "//tests/io:testing",
        "//tests/parity:fp8",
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
        "//tests/io:testing",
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
        "//planner",
        "//planner:machines",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_test(
    name = "precision_test",
    size = "medium",
    srcs = [
        "narrow_state_test.cc",
        "nf4_test.cc",
        "precision_test.cc",
    ],
    data = ["//tests/parity:fixture"],
    deps = [
        ":models",
        "//engine:core",
        "//engine/checkpoint",
        "//io:json",
        "//io:safetensors",
        "//ir:graph",
        "//models/gpt2",
        "//nn",
        "//nn:experts",
        "//nn:lora",
        "//passes:compiler",
        "//tests/io:testing",
        "@abseil",
        "@zlib",
    ],
)

sw_test(
    name = "overlap_test",
    size = "medium",
    shard_count = 2,
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        ":models",
        "//platform",
        "//tests/io:testing",
        "//tests/runtime:jitter",
    ],
)

sw_test(
    name = "fusion_test",
    size = "medium",
    deps = [
        ":models",
        "//engine",
        "//ir:graph",
        "//models/gpt2",
        "//nn",
        "//passes:compiler",
        "//tests/io:testing",
    ],
)
