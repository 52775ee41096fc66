load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "readers_test",
    size = "medium",
    srcs = [
        "mutator.cc",
        "mutator.h",
        "readers_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//app/config",
        "//app/config:document",
        "//app/config/import",
        "//app/config/load",
        "//data",
        "//engine/schema",
        "//io:safetensors",
        "//ir:text",
        "//ir:verifier",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)
