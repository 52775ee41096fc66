load("@mpi//:config.bzl", "HAS_MPI", "MPIEXEC")
load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "meshes",
    srcs = [
        "encoder.cc",
        "meshes.cc",
    ],
    hdrs = ["meshes.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//engine",
        "//engine:core",
        "//io:safetensors",
        "//ir:graph",
        "//ir:type",
        "//nn",
        "//tests/io:testing",
        "//tests/parity",
    ],
)

# It passes mpiexec the options of MPICH's.
sw_test(
    name = "parity_test",
    size = "medium",
    timeout = "long",
    env = {"MPIEXEC": MPIEXEC if HAS_MPI else ""},
    deps = [
        ":meshes",
        "//tests/app/cli:subprocess",
    ],
)

sw_test(
    name = "mesh_test",
    size = "medium",
    srcs = [
        "search_test.cc",
        "state_test.cc",
    ],
    deps = [
        "//engine/checkpoint",
        "//ir:graph",
        "//ir:order_verifier",
        "//nn:lora",
        "//passes:costs",
        "//planner:machines",
        "//tests/engine:models",
        "//tests/engine:slicing",
        "//tests/io:testing",
        "@abseil",
    ],
)
