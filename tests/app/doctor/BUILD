load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "doctor_test",
    size = "medium",
    timeout = "long",
    deps = [
        "//app/doctor",
        "//base:status",
        "//platform",
        "//tests/rig:platform",
        "@abseil",
    ],
)
