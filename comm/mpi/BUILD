load("@mpi//:config.bzl", "HAS_MPI")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//app/doctor:__pkg__",
    "//engine:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "mpi",
    srcs = [
        "messages.cc",
        "mpi_communicator.cc",
        "mpi_job.cc",
    ] if HAS_MPI else ["no_mpi.cc"],
    hdrs = [
        "api.h",
        "messages.h",
        "mpi_communicator.h",
        "mpi_job.h",
    ],
    deps = [
        "//base:status",
        "//comm:collective",
        "//comm:launched_job",
        "//runtime:interfaces",
        "//runtime:shared_library",
        "//runtime/cpu:device",
        "@abseil",
        "@mpi//:headers",
    ],
)
