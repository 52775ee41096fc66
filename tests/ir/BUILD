load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "ir_test",
    srcs = [
        "attention_test.cc",
        "builder_test.cc",
        "text_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//ir:graph",
        "//ir:text",
        "//ir:verifier",
        "//tests/io:testing",
        "@abseil",
    ],
)
