load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "report_test",
    srcs = [
        "plan_page_test.cc",
        "plan_report_test.cc",
        "run_test.cc",
    ],
    deps = [
        "//tests/train/engine:models",
        "//tests/train/files:testing",
        "//train/engine",
        "//train/report",
        "//train/report:plan_page",
        "//train/report:run",
        "@abseil",
        "@json",
    ],
)
