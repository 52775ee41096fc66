load("//tools:rules.bzl", "sw_binary", "sw_test", "sw_test_library")

sw_test_library(
    name = "subprocess",
    srcs = ["subprocess.cc"],
    hdrs = ["subprocess.h"],
    visibility = ["//tests:__subpackages__"],
)

sw_test_library(
    name = "user",
    srcs = ["user.cc"],
    hdrs = ["user.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":subprocess",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "cli_test",
    size = "medium",
    timeout = "long",
    srcs = [
        "bad_input_test.cc",
        "inspect_test.cc",
        "migrate_test.cc",
        "offload_test.cc",
        "plan_test.cc",
        "train_test.cc",
    ],
    data = ["//:shardwright"],
    deps = [
        ":subprocess",
        ":user",
        "//app/config",
        "//planner:machines",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "fine_tune_test",
    size = "medium",
    srcs = [
        "adapter_test.cc",
        "fine_tune_test.cc",
        "wrapper_test.cc",
    ],
    data = [
        "//:shardwright",
        "//examples:files",
        "//tests/data/tokenizer:fixture",
        "//tests/models/hf:published",
        "//tests/parity:fixture",
    ],
    deps = [
        ":subprocess",
        ":user",
        "//io:files",
        "//io:json",
        "//io:safetensors",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_binary(
    name = "libfile_faults.so",
    testonly = True,
    srcs = ["file_faults.cc"],
    linkopts = ["-ldl"],
    linkshared = True,
)

sw_test(
    name = "resume_test",
    size = "medium",
    srcs = [
        "resume_test.cc",
    ],
    data = [
        ":libfile_faults.so",
        "//:shardwright",
        "//tests/engine/checkpoint:fixture",
    ],
    deps = [
        ":subprocess",
        ":user",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "survival_test",
    size = "medium",
    data = [
        ":libfile_faults.so",
        "//:shardwright",
    ],
    deps = [
        ":subprocess",
        ":user",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "steering_test",
    size = "medium",
    data = [
        ":libfile_faults.so",
        "//:shardwright",
    ],
    deps = [
        ":subprocess",
        ":user",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "folder_test",
    size = "medium",
    data = ["//:shardwright"] + glob(["fixture/**"]),
    deps = [
        ":subprocess",
        ":user",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "fidelity_test",
    size = "medium",
    srcs = [
        "chat_test.cc",
        "fidelity_test.cc",
    ],
    data = [
        "//:shardwright",
        "//tests/data/tokenizer:fixture",
    ],
    deps = [
        ":subprocess",
        ":user",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)

sw_test(
    name = "hub_test",
    size = "medium",
    data = [
        "//:shardwright",
        "//tests/models/hf:published",
    ] + glob(["fixture/**"]),
    deps = [
        ":subprocess",
        ":user",
        "//io:files",
        "//tests/hub:local_hub",
        "//tests/io:testing",
        "@abseil",
        "@json",
    ],
)
