load("//tools:rules.bzl", "UNOPTIMISED", "sw_binary", "sw_test")

sw_test(
    name = "chat_test",
    size = "medium",  # For the sanitizers.
    data = ["//tests/data/tokenizer:fixture"],
    tags = ["asan"],
    deps = [
        "//data/chat",
        "//io:files",
        "//tests/io:testing",
        "//tests/readers:mutator",
        "@abseil",
    ],
)

# tools/check_templates.py runs it.
sw_binary(
    name = "driver",
    srcs = ["driver.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//base:status",
        "//data/chat",
        "//data/jinja",
        "@abseil",
    ],
)
