load("//tools:rules.bzl", "sw_test")

sw_test(
    name = "doctor_test",
    size = "medium",
    timeout = "long",
    deps = [
        "//base:status",
        "//tests/rig:platform",
        "//train/doctor",
        "//train/engine:platform",
        "@abseil",
    ],
)
