load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "data_test",
    srcs = [
        "cached_test.cc",
        "data_test.cc",
        "mixture_test.cc",
        "samples_test.cc",
        "text_test.cc",
    ],
    data = ["//tests/data/tokenizer:fixture"],
    tags = ["asan"],
    deps = [
        "//data",
        "//data/encoding",
        "//data/files",
        "//io:files",
        "//tests/io:testing",
        "@abseil",
    ],
)
