load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("engine"))

sw_library(
    name = "generation",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:status",
        "//base:text",
        "//base:warning",
        "//engine:core",
        "//engine:options",
        "//ir:graph",
        "//ir:program",
        "//ir:sample_check",
        "//ir:type",
        "//nn:language_models",
        "//passes:compiler",
        "//passes:pass",
        "//platform",
        "//runtime:executor",
        "//runtime:rank_resources",
        "@abseil",
    ],
)
