load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "template_test",
    size = "medium",  # For the sanitizers.
    data = ["expected.jsonl"],
    linkopts = ["-pthread"],
    tags = ["asan"],
    deps = [
        "//base:status",
        "//data/jinja",
        "//tests/readers:mutator",
        "@abseil",
        "@json",
    ],
)
