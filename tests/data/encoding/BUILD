load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "forms_test",
    data = ["//tests/data/tokenizer:fixture"],
    tags = ["asan"],
    deps = [
        "//base:status",
        "//data/encoding",
        "//io:files",
        "//tests/io:testing",
        "//tests/readers:mutator",
        "@abseil",
    ],
)
