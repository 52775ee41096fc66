load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "data_test",
    srcs = [
        "data_test.cc",
        "samples_test.cc",
        "text_test.cc",
    ],
    data = ["//tests/data/tokenizer:fixture"],
    tags = ["asan"],
    deps = [
        "//data",
        "//io:files",
        "//tests/io:testing",
        "@abseil",
    ],
)
