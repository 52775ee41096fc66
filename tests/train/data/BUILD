load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "data_test",
    srcs = [
        "data_test.cc",
        "samples_test.cc",
        "text_test.cc",
    ],
    data = ["//tests/train/tokenizer:fixture"],
    tags = ["asan"],
    deps = [
        "//tests/train/files:testing",
        "//train/data",
        "//train/files",
        "//train/tokenizer",
        "@abseil",
    ],
)
