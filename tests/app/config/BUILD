load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "config_test",
    srcs = [
        "config_test.cc",
        "hjson_test.cc",
        "import_test.cc",
        "profile_test.cc",
        "schema_test.cc",
        "syntax_test.cc",
    ],
    deps = [
        "//app/config",
        "//app/config:document",
        "//app/config/import",
        "//app/config/load",
        "//engine:core",
        "//engine/schema",
        "//planner:machines",
        "//tests/io:testing",
        "@abseil",
    ],
)
