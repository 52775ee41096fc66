load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "config_test",
    srcs = [
        "config_test.cc",
        "hjson_test.cc",
        "import_test.cc",
        "profile_test.cc",
        "syntax_test.cc",
    ],
    deps = [
        "//tests/train/files:testing",
        "//train/config",
        "//train/config:values",
        "@abseil",
    ],
)
