load("@cuda//:config.bzl", "HOST_COMPILER")
load("//third_party/cuda:rules.bzl", "NEEDS_NCCL")
load("//tools:rules.bzl", "sw_binary", "sw_library", "sw_test")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

# For code that includes the kernels' headers.
KERNEL_COPTS = [
    "-Wno-unknown-pragmas",
    "-fno-strict-aliasing",
]

KERNEL_DEPS = [
    ":rig",
    "//ir:nf4",
    "//ir:rounding",
    "//kernels/cuda:kernel_headers",
    "//kernels/cuda/fp8:headers",
    "//kernels/cuda/grouped:kernel_headers",
    "//platform/cuda:host_code",
]

# Stands in for the CUDA runtime and driver, cuBLASLt, cuDNN, CUTLASS, NVRTC and NCCL.
sw_library(
    name = "rig",
    srcs = [
        "cublas_lt.cc",
        "cuda_driver.cc",
        "cuda_graphs.cc",
        "cuda_runtime.cc",
        "cudnn.cc",
        "cutlass.cc",
        "fibers.cc",
        "machine.cc",
        "nccl.cc",
        "nvrtc.cc",
        "tensor_cores.cc",
    ],
    hdrs = [
        "cuda_language.h",
        "fibers.h",
        "machine.h",
        "rig.h",
    ],
    # SharedLibrary finds the stand-ins among the program's own symbols.
    linkopts = [
        "-rdynamic",
        "-pthread",
    ],
    local_defines = ["SW_HOST_COMPILER='\"%s\"'" % HOST_COMPILER],
    target_compatible_with = NEEDS_NCCL,
    deps = [
        "//ir:dtype",
        "//kernels/cuda:tensor_cores",
        "//kernels/cuda/cudnn:planner",
        "//kernels/cuda/cutlass:headers",
        "//kernels/cuda/jit:arguments",
        "@cuda//:headers",
    ],
    alwayslink = True,
)

# What //platform/cuda:platform is to the product: the same sources, with the rig beneath them.
sw_library(
    name = "platform",
    srcs = ["//kernels/cuda:kernel_sources"],
    copts = [
        "-xc++",
        # Without it, the kernels' small loops stay calls, and take twice as long.
        "-O3",
        "-includeshardwright/tests/rig/cuda_language.h",
        # A GPU faults on a misaligned access, which x86 would allow.
        "-fsanitize=alignment",
        "-fsanitize-undefined-trap-on-error",
    ] + KERNEL_COPTS,
    deps = KERNEL_DEPS,
    alwayslink = True,
)

sw_library(
    name = "traffic",
    srcs = ["traffic.cc"],
    hdrs = ["traffic.h"],
    linkopts = ["-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset"],
    deps = [":rig"],
    alwayslink = True,
)

# The same as :platform, with each load and store of a kernel reported to :traffic. It is a build
# of its own because those calls would slow every other test down.
sw_library(
    name = "counting_platform",
    srcs = [
        "probes.cc",
        "//kernels/cuda:kernel_sources",
    ],
    hdrs = ["probes.h"],
    copts = [
        "-xc++",
        "-O1",
        "-includeshardwright/tests/rig/cuda_language.h",
        "-DSW_COUNTING",
        "-fno-sanitize=all",
        "-fsanitize=thread",
        "--param=tsan-instrument-func-entry-exit=0",
        # The compiler would expand these in place, after it has instrumented the code.
        "-fno-builtin-memcpy",
        "-fno-builtin-memmove",
        "-fno-builtin-memset",
        "-U_FORTIFY_SOURCE",
    ] + KERNEL_COPTS,
    deps = KERNEL_DEPS + [":traffic"],
    alwayslink = True,
)

# The command with emulated GPUs, to try `device: cuda` on a tiny model.
sw_binary(
    name = "shardwright",
    srcs = ["//app/cli:shardwright.cc"],
    deps = [
        ":platform",
        "//app/cli:main",
    ],
)

sw_test(
    name = "rig_test",
    srcs = [
        "platform_test.cc",
        "rig_test.cc",
        "tensor_cores_test.cc",
    ],
    copts = KERNEL_COPTS,
    deps = [
        ":platform",
        ":rig",
        "//kernels/cuda:kernel_headers",
        "//tests/cuda:gpus",
    ],
)

sw_test(
    name = "traffic_test",
    size = "medium",
    deps = [
        ":counting_platform",
        ":traffic",
        "//conformance:workloads",
        "//tests/cuda:gpus",
    ],
)

sw_test(
    name = "libraries_test",
    size = "medium",
    srcs = [
        "cutlass_test.cc",
        "fp8_test.cc",
        "libraries_test.cc",
        "mesh_test.cc",
    ],
    deps = [
        ":platform",
        ":rig",
        "//engine",
        "//models/gpt2",
        "//models/llama",
        "//nn:lora",
        "//tests/cuda:gpus",
        "//tests/cuda:mixture",
        "//tests/engine:models",
        "//tests/mesh:meshes",
        "//tests/parity:fp8",
    ],
)

# Threads stand in for a launcher's processes.
sw_test(
    name = "processes_test",
    deps = [
        ":platform",
        ":rig",
        "//comm:launched_job",
        "//engine",
        "//engine:core",
        "//models/llama",
        "//tests/cuda:gpus",
    ],
)
