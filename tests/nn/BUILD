load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "nn_test",
    srcs = [
        "lora_test.cc",
        "nn_test.cc",
    ],
    deps = [
        "//ir:graph",
        "//models/llama",
        "//nn",
        "//nn:experts",
        "//nn:lora",
        "//tests/io:testing",
        "@abseil",
    ],
)
