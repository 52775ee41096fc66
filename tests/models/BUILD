load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "hf_test",
    srcs = [
        "config_test.cc",
        "folder_test.cc",
        "safetensors_test.cc",
    ],
    deps = [
        "//io:json",
        "//io:safetensors",
        "//models/hf",
        "//nn",
        "//tests/io:testing",
        "@abseil",
    ],
)
