load("//third_party/cuda:rules.bzl", "NEEDS_NCCL")
load("//tools:rules.bzl", "sw_test")

# The CPU is calibrated in //tests/app/cli.
sw_test(
    name = "emulated_gpus_test",
    target_compatible_with = NEEDS_NCCL,
    deps = [
        "//engine:core",
        "//planner:machines",
        "//platform/calibrate",
        "//tests/io:testing",
        "//tests/rig",
        "//tests/rig:platform",
    ],
)
