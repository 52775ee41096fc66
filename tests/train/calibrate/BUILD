load("//third_party/cuda:rules.bzl", "NEEDS_NCCL")
load("//tools:rules.bzl", "sw_test")

# The CPU is calibrated in //tests/train/cli.
sw_test(
    name = "emulated_gpus_test",
    target_compatible_with = NEEDS_NCCL,
    deps = [
        "//tests/rig",
        "//tests/rig:platform",
        "//tests/train/files:testing",
        "//train/calibrate",
    ],
)
