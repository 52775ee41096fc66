load("@mpi//:config.bzl", "HAS_MPI", "MPIEXEC")
load("//tools:rules.bzl", "sw_binary", "sw_test")

NEEDS_MPI = [] if HAS_MPI else ["//third_party/mpi:library"]

sw_binary(
    name = "program",
    testonly = True,
    srcs = ["program.cc"],
    target_compatible_with = NEEDS_MPI,
    deps = [
        "//comm/mpi",
        "//engine",
        "//engine:core",
        "//models/llama",
        "//passes:compiler",
    ],
)

# It passes mpiexec the options of MPICH's.
sw_test(
    name = "processes_test",
    size = "medium",
    timeout = "long",
    data = [
        ":program",
        "//:shardwright",
    ],
    env = {"MPIEXEC": MPIEXEC},
    target_compatible_with = NEEDS_MPI,
    deps = [
        "//tests/app/cli:user",
        "//tests/hub:local_hub",
        "@abseil",
        "@json",
    ],
)
