load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test(
    name = "pairs_test",
    tags = ["asan"],
    deps = [
        "//app/trainer:reference_scores",
        "//data",
        "//data/chat",
        "//data/encoding",
        "//nn:preferences",
        "//tests/io:testing",
        "//tests/readers:mutator",
        "@abseil",
    ],
)

sw_test_library(
    name = "cases",
    srcs = ["dpo_test.cc"],
    data = glob(["fixture/**"]),
    deps = [
        "//tests/app/cli:subprocess",
        "//tests/app/cli:user",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
    alwayslink = True,
)

sw_test(
    name = "dpo_test",
    size = "medium",
    srcs = [],
    data = ["//:shardwright"],
    deps = [":cases"],
)

sw_test(
    name = "emulated_dpo_test",
    size = "medium",
    srcs = [],
    args = ["[rig]"],
    data = ["//tests/rig:shardwright"],
    deps = [":cases"],
)
