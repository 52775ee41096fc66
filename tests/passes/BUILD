load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "passes_test",
    srcs = [
        "pipeline_test.cc",
        "placement_test.cc",
        "rewrite_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//ir:graph",
        "//ir:race_verifier",
        "//ir:text",
        "//ir:verifier",
        "//nn",
        "//passes",
        "//passes:compiler",
        "//passes:placement",
        "//tests/train/files:testing",
        "@abseil",
    ],
)
