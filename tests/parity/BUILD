load("//tools:rules.bzl", "LIGHTLY_OPTIMISED", "sw_binary", "sw_test", "sw_test_library")

filegroup(
    name = "fixture",
    srcs = glob(["fixture/**"]),
    visibility = ["//:__subpackages__"],
)

sw_test_library(
    name = "parity",
    srcs = ["parity.cc"],
    hdrs = ["parity.h"],
    copts = LIGHTLY_OPTIMISED,
    data = [":fixture"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//ir:type",
        "//nn:language_models",
        "//tests/train/engine:models",
        "//tests/train/files:testing",
        "//train/data",
        "//train/engine",
        "//train/hf",
        "@abseil",
    ],
)

sw_binary(
    name = "split_model",
    testonly = True,
    srcs = ["split_model.cc"],
    deps = ["//train/hf"],
)

sw_test(
    name = "parity_test",
    size = "medium",
    timeout = "eternal",
    deps = [
        ":parity",
        "@abseil",
    ],
)

sw_test(
    name = "optimizers_test",
    data = [":fixture"],
    deps = [
        "//ir:graph",
        "//tests/train/engine:models",
        "//tests/train/files:testing",
        "//train/hf",
    ],
)
