load("//third_party/cuda:rules.bzl", "NEEDS_CUDA", "NEEDS_CUDNN", "NEEDS_NCCL")
load("//tools:rules.bzl", "sw_binary", "sw_test", "sw_test_library")

# Compiled once, and linked both against the rig and against the real libraries.
sw_test_library(
    name = "cases",
    srcs = [
        "attention_test.cc",
        "communicator_test.cc",
        "device_test.cc",
        "experts_test.cc",
        "extensions_test.cc",
        "fp8_test.cc",
        "generation_test.cc",
        "joined_test.cc",
        "kernels_test.cc",
        "tiers_test.cc",
        "training_test.cc",
    ],
    target_compatible_with = NEEDS_NCCL,
    deps = [
        ":gpus",
        ":mixture",
        "//comm/nccl",
        "//conformance",
        "//engine",
        "//engine:core",
        "//engine:custom_op",
        "//models/llama",
        "//nn",
        "//nn:lora",
        "//runtime/cpu:device",
        "//runtime/cuda:device",
        "//tests/app/generate:checks",
        "//tests/conformance:cpu_backend",
        "//tests/engine:models",
        "//tests/engine:slicing",
        "//tests/io:testing",
        "//tests/mesh:meshes",
        "//tests/parity",
        "//tests/parity:fp8",
        "//tests/runtime:tiers",
    ],
    alwayslink = True,
)

sw_test_library(
    name = "gpus",
    hdrs = [
        "gpus.h",
        "warnings.h",
    ],
    visibility = [
        "//tests:__subpackages__",
    ],
    deps = [
        "//platform",
        "//tests/io:testing",
    ],
)

sw_test_library(
    name = "mixture",
    hdrs = ["mixture.h"],
    visibility = ["//tests/rig:__pkg__"],
    deps = [
        "//ir:graph",
        "//nn",
        "//nn:experts",
        "//tests/engine:models",
    ],
)

# Two ranks use NCCL on two GPUs, and the in-process communicator on one. The longest cases run
# on one, and tests/rig/ has meshes over NCCL.
[
    sw_test(
        name = name,
        size = "medium",
        timeout = "eternal",
        srcs = [],
        args = [] if gpus == "1" else ["~[long]"],
        env = {
            "SHARDWRIGHT_RIG_GPUS": gpus,
            "SHARDWRIGHT_RIG_ORDER": order,
        },
        shard_count = 3,
        deps = [
            ":cases",
            "//tests/rig:platform",
        ],
    )
    for name, gpus, order in [
        ("emulated_one_gpu_test", "1", "forward"),
        ("emulated_two_gpus_test", "2", "reverse"),
    ]
]

sw_test(
    name = "gpu_test",
    size = "medium",
    srcs = [],
    tags = [
        "local",
        "manual",
    ],
    deps = [
        ":cases",
        "//platform/cuda:platform",
    ],
)

sw_test(
    name = "real_libraries_test",
    target_compatible_with = NEEDS_NCCL,
    deps = [
        ":gpus",
        "//comm/nccl",
        "//kernels/cuda:library",
        "//platform/cuda:platform",
    ],
)

genrule(
    name = "fp8_listing",
    testonly = True,
    srcs = ["//kernels/cuda/fp8:code_objects"],
    outs = ["fp8.sass"],
    cmd = """
        export NVDISASM_PATH="$$(dirname $(location @cuda_binary_tools//:nvdisasm))"
        $(location @cuda_binary_tools//:cuobjdump) --dump-resource-usage --dump-sass $< >$@""",
    tools = [
        "@cuda_binary_tools//:cuobjdump",
        "@cuda_binary_tools//:nvdisasm",
    ],
)

sw_test(
    name = "fp8_code_test",
    data = ["fp8.sass"],
    target_compatible_with = NEEDS_CUDA,
    deps = ["@abseil"],
)

sw_test(
    name = "nvrtc_test",
    size = "medium",
    deps = [
        "//conformance",
        "//kernels/cuda/jit",
        "//tests/io:testing",
        "@cuda//:runtime",
    ],
)

sw_test(
    name = "cudnn_test",
    size = "medium",
    data = [":libcuda.so.1"],
    # The front end asks the runtime which GPU there is, even for a described one.
    linkopts = [
        "-Wl,--wrap=cudaGetDevice",
        "-Wl,--wrap=cudaGetDeviceProperties",
    ],
    target_compatible_with = NEEDS_CUDNN,
    deps = [
        "//ir:graph",
        "//kernels/catalog",
        "//kernels/cuda/cudnn:library",
        "//kernels/cuda/cudnn:problem",
        "//tests/io:testing",
        "@cuda//:runtime",
    ],
)

sw_binary(
    name = "libcuda.so.1",
    testonly = True,
    srcs = ["idle_driver.cc"],
    linkopts = ["-Wl,-soname,libcuda.so.1"],
    linkshared = True,
)

[
    genrule(
        name = unit + "_listing",
        testonly = True,
        srcs = objects,
        outs = [unit + ".sass"],
        cmd = """
        export NVDISASM_PATH="$$(dirname $(location @cuda_binary_tools//:nvdisasm))"
        for object in $(SRCS); do
          $(location @cuda_binary_tools//:cuobjdump) --dump-resource-usage --dump-sass $$object
        done >$@""",
        tools = [
            "@cuda_binary_tools//:cuobjdump",
            "@cuda_binary_tools//:nvdisasm",
        ],
    )
    for unit, objects in {
        "kernels": [
            "//kernels/cuda:delta_code_objects",
            "//kernels/cuda:flash_code_objects",
            "//kernels/cuda/cutlass:library_objects",
            "//kernels/cuda/grouped:device_code_objects",
        ],
        "other": ["//kernels/cuda:other_code_objects"],
    }.items()
]

sw_test(
    name = "memory_code_test",
    data = [
        "other.sass",
        "@cuda_binary_tools//:cuobjdump",
        "@cuda_binary_tools//:nvdisasm",
    ],
    env = {
        "CUOBJDUMP": "$(rootpath @cuda_binary_tools//:cuobjdump)",
        "NVDISASM": "$(rootpath @cuda_binary_tools//:nvdisasm)",
    },
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//base:numeric",
        "//kernels/cuda/jit",
        "//tests/io:testing",
        "@abseil",
        "@cuda//:runtime",
    ],
)

genrule(
    name = "update_listing",
    testonly = True,
    srcs = ["//kernels/cuda:other_code_objects"],
    outs = ["update.sass"],
    cmd = """
        export NVDISASM_PATH="$$(dirname $(location @cuda_binary_tools//:nvdisasm))"
        dump=$(location @cuda_binary_tools//:cuobjdump)
        for object in $(SRCS); do
          names="$$($$dump --dump-resource-usage $$object |
            sed -n 's/.*Function \\(.*UpdatePacks.*\\):/\\1/p' | sort -u | paste -sd,)"
          if [ -n "$$names" ]; then $$dump --dump-sass --function "$$names" $$object; fi
        done >$@""",
    tools = [
        "@cuda_binary_tools//:cuobjdump",
        "@cuda_binary_tools//:nvdisasm",
    ],
)

sw_test(
    name = "machine_code_test",
    srcs = [
        "machine_code_test.cc",
        "update_code_test.cc",
    ],
    data = [
        "kernels.sass",
        "update.sass",
    ],
    target_compatible_with = NEEDS_CUDA,
    deps = [
        "//kernels/cuda:delta_tiling",
        "//kernels/cuda:flash_tiling",
        "//kernels/cuda/grouped:tiling",
        "@abseil",
        "@cuda//:headers",
    ],
)
