load("//tools:rules.bzl", "sw_binary")

package(default_visibility = ["//tests:__subpackages__"])

exports_files([
    "spirals.yaml",
])

filegroup(
    name = "configs",
    srcs = glob(["*.yaml"]),
)

sw_binary(
    name = "spirals",
    srcs = ["spirals.cc"],
    deps = ["//:library"],
)
