load("//tools:rules.bzl", "sw_test")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/*"]),
)

sw_test(
    name = "tokenizer_files_test",
    size = "medium",  # For the sanitizers.
    data = [
        ":fixture",
        "//tests/data/tokenizer:fixture",
    ],
    tags = ["asan"],
    deps = [
        "//data/tokenizer",
        "//io:files",
        "//io:json",
        "//io:safetensors",
        "//models/hf",
        "//models/llama",
        "//tests/io:testing",
        "//tests/readers:mutator",
    ],
)

sw_test(
    name = "tokenizer_runs_test",
    size = "medium",
    data = [
        ":fixture",
        "//:shardwright",
        "//tests/data/tokenizer:fixture",
    ],
    deps = [
        "//tests/app/cli:user",
        "@json",
    ],
)
