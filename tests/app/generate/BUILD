load("//tools:rules.bzl", "sw_test", "sw_test_library")

# What holds on each device.
sw_test_library(
    name = "checks",
    srcs = ["checks.cc"],
    hdrs = ["checks.h"],
    data = ["//tests/parity:fixture"],
    visibility = ["//tests/cuda:__pkg__"],
    deps = [
        "//app/generate",
        "//engine",
        "//io:json",
        "//models/hf",
        "//tests/io:testing",
    ],
)

sw_test(
    name = "generate_test",
    srcs = [
        "choice_test.cc",
        "generation_config_test.cc",
        "generator_test.cc",
    ],
    tags = ["asan"],
    deps = [
        ":checks",
        "//app/generate",
        "//app/generate:choice",
        "//engine:core",
        "//models/hf",
        "//nn:language_models",
        "//tests/io:testing",
        "//tests/parity:cases",
        "//tests/readers:mutator",
    ],
)
