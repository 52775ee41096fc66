load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("planner"))

sw_library(
    name = "machines",
    srcs = ["gpu_profiles.cc"],
    hdrs = ["gpu_profiles.h"],
    deps = ["//passes:costs"],
)

sw_library(
    name = "simulator",
    srcs = ["simulator.cc"],
    hdrs = ["simulator.h"],
    deps = [
        "//ir:program",
        "//passes:costs",
    ],
)

sw_library(
    name = "planner",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "gpu_profiles.cc",
            "simulator.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "gpu_profiles.h",
            "simulator.h",
        ],
    ),
    linkopts = ["-pthread"],
    deps = [
        ":simulator",
        "//base:numeric",
        "//base:registry",
        "//base:status",
        "//base:text",
        "//ir:graph",
        "//ir:nf4",
        "//ir:type",
        "//passes:compiler",
        "//passes:pass",
        "//passes/memory",
        "//passes/partition",
        "//passes/rewrite",
        "//passes/shard",
        "//passes/slice",
        "@abseil",
    ],
)
