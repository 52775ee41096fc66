load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "report_test",
    srcs = [
        "plan_page_test.cc",
        "plan_report_test.cc",
        "run_test.cc",
    ],
    deps = [
        "//app/report",
        "//app/report:plan_page",
        "//app/report:run",
        "//engine",
        "//nn",
        "//tests/engine:models",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)
