load("//tools:rules.bzl", "sw_test")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/*"]),
)

filegroup(
    name = "published",
    srcs = glob(["published/**"]),
    visibility = ["//tests:__subpackages__"],
)

sw_test(
    name = "files_test",
    size = "medium",  # For the sanitizers.
    srcs = [
        "published_test.cc",
        "tokenizer_files_test.cc",
    ],
    data = [
        ":fixture",
        ":published",
        "//tests/data/tokenizer:fixture",
    ],
    tags = ["asan"],
    deps = [
        "//data/tokenizer",
        "//io:files",
        "//io:json",
        "//io:safetensors",
        "//io:torch_file",
        "//models/hf",
        "//models/llama",
        "//tests/io:testing",
        "//tests/readers:mutator",
        "@abseil",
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
