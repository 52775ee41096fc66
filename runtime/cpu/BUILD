load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//comm/mpi:__pkg__",
    "//engine:__pkg__",
    "//kernels/cpu:__pkg__",
    "//platform:__subpackages__",
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
])

sw_library(
    name = "device",
    srcs = [
        "cpu_device.cc",
        "thread_pool.cc",
    ],
    hdrs = [
        "cpu_device.h",
        "thread_pool.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//base:numeric",
        "//base:status",
        "//base:text",
        "//runtime:interfaces",
        "@abseil",
    ],
)
