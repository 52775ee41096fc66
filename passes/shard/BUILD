load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("passes"))

sw_library(
    name = "shard",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//ir:nf4",
        "//ir:rounding",
    ],
    deps = [
        "//base:numeric",
        "//base:shared_string",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "//passes:costs",
        "//passes:pass",
    ],
)
