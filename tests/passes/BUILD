load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "check_rewrite",
    hdrs = ["check_rewrite.h"],
    deps = [
        "//ir:text",
        "//ir:verifier",
        "//passes:pass",
        "//tests/io:testing",
    ],
)

sw_test(
    name = "passes_test",
    srcs = [
        "experts_test.cc",
        "fusion_test.cc",
        "offload_test.cc",
        "pipeline_test.cc",
        "placement_test.cc",
        "rewrite_test.cc",
        "schedule_test.cc",
    ],
    tags = ["asan"],
    deps = [
        ":check_rewrite",
        "//ir:graph",
        "//ir:race_verifier",
        "//ir:text",
        "//ir:verifier",
        "//nn",
        "//passes:compiler",
        "//passes/fusion",
        "//passes/memory",
        "//passes/offload",
        "//passes/rewrite",
        "//passes/schedule",
        "//passes/shard",
        "//planner:machines",
        "//planner:simulator",
        "//planner/baselines",
        "//tests/io:testing",
        "@abseil",
    ],
)
