load("//tools:rules.bzl", "sw_test")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/**"]),
    visibility = ["//tests:__subpackages__"],
)

sw_test(
    name = "files_test",
    size = "medium",  # For the sanitizers.
    srcs = [
        "containers_test.cc",
        "csv_test.cc",
        "folders_test.cc",
        "json_test.cc",
        "reading.h",
    ],
    data = [":fixture"],
    tags = ["asan"],
    deps = [
        "//data/files",
        "//io:files",
        "//tests/io:testing",
        "//tests/readers:mutator",
        "@abseil",
        "@json",
        "@zstd",
    ],
)
