load("//third_party/cuda:rules.bzl", "NEEDS_NCCL")
load("//tools:rules.bzl", "sw_test")

# The CPU is calibrated in //tests/app/cli.
sw_test(
    name = "emulated_gpus_test",
    srcs = [
        "emulated_gpus_test.cc",
        "tuning_test.cc",
    ],
    target_compatible_with = NEEDS_NCCL,
    deps = [
        "//engine:core",
        "//planner:machines",
        "//platform/calibrate",
        "//tests/cuda:gpus",
        "//tests/engine:models",
        "//tests/io:testing",
        "//tests/rig",
        "//tests/rig:platform",
    ],
)
