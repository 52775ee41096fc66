load("//tools:rules.bzl", "sw_test")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/*.json"]),
    visibility = ["//visibility:public"],
)

sw_test(
    name = "tokenizer_test",
    size = "medium",  # For the sanitizers.
    data = [
        "expected.json",
        ":fixture",
    ],
    tags = ["asan"],
    deps = [
        "//data/tokenizer",
        "//io:files",
        "//io:json",
        "//tests/io:testing",
        "@abseil",
    ],
)
