load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "local_hub",
    srcs = [
        "local_hub.cc",
        "server.cc",
    ],
    hdrs = [
        "local_hub.h",
        "server.h",
    ],
    linkopts = ["-pthread"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "@abseil",
        "@crypto",
    ],
)

sw_test(
    name = "hub_test",
    srcs = [
        "name_test.cc",
        "repository_test.cc",
        "settings_test.cc",
    ],
    tags = ["asan"],
    deps = [
        ":local_hub",
        "//hub",
        "//hub:name",
        "//tests/io:testing",
        "//tests/readers:mutator",
        "@abseil",
    ],
)
