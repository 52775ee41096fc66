load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "hf_test",
    srcs = [
        "config_test.cc",
        "family_test.cc",
        "folder_test.cc",
        "safetensors_test.cc",
    ],
    deps = [
        "//io:json",
        "//io:safetensors",
        "//models:registry",
        "//models/hf",
        "//models/llama",
        "//nn",
        "//tests/io:testing",
        "@abseil",
    ],
)
