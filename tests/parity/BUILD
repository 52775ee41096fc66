load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "sw_binary", "sw_test", "sw_test_library")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/**"]),
    visibility = ["//:__subpackages__"],
)

sw_test_library(
    name = "cases",
    hdrs = ["cases.h"],
    visibility = ["//tests:__subpackages__"],
)

sw_test_library(
    name = "parity",
    srcs = ["parity.cc"],
    hdrs = ["parity.h"],
    copts = LIGHTLY_OPTIMISED,
    data = [":fixture"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":cases",
        "//data",
        "//engine",
        "//engine:core",
        "//engine:options",
        "//io:json",
        "//io:safetensors",
        "//ir:type",
        "//models/hf",
        "//nn:lora",
        "//tests/engine:models",
        "//tests/engine:slicing",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_test_library(
    name = "fp8",
    srcs = ["fp8.cc"],
    hdrs = ["fp8.h"],
    data = [":fixture"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//engine",
        "//engine:core",
        "//engine:options",
        "//io:safetensors",
        "//ir:graph",
        "//nn",
        "//tests/engine:models",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_binary(
    name = "split_model",
    testonly = True,
    srcs = ["split_model.cc"],
    deps = ["//models/hf"],
)

sw_test(
    name = "parity_test",
    size = "medium",
    timeout = "eternal",
    srcs = [
        "families_test.cc",
        "parity_test.cc",
    ],
    data = ["//:manual"],
    deps = [
        ":parity",
        "//engine",
        "//io:json",
        "//models:registry",
        "//models/hf",
        "//nn:lora",
        "//planner:machines",
        "//tests/io:testing",
        "@abseil",
    ],
)

sw_test(
    name = "optimizers_test",
    size = "medium",
    srcs = [
        "muon_test.cc",
        "optimizers_test.cc",
    ],
    data = [":fixture"],
    deps = [
        "//engine/checkpoint",
        "//io:json",
        "//ir:graph",
        "//models/gpt2",
        "//nn",
        "//nn:experts",
        "//nn:lora",
        "//passes/shard",
        "//planner:machines",
        "//tests/engine:models",
        "//tests/io:testing",
    ],
)
