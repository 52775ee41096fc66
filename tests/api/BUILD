load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "api_test",
    size = "medium",
    timeout = "long",
    srcs = [
        "custom_op_test.cc",
        "custom_optimizer_test.cc",
        "engine_test.cc",
        "layouts.h",
        "misuse_test.cc",
        "programs_test.cc",
    ],
    deps = [
        "//:library",
        "//tests/engine:models",
        "//tests/io:testing",
    ],
)
