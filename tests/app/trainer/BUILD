load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "trainer_test",
    srcs = [
        "heartbeat_test.cc",
        "progress_test.cc",
        "step_work_test.cc",
    ],
    deps = ["//app/trainer:progress"],
)
