load("//tools:rules.bzl", "sw_binary")

package(default_visibility = ["//tests:__subpackages__"])

filegroup(
    name = "files",
    srcs = glob(
        ["*"],
        exclude = ["BUILD"],
    ),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
)

[
    sw_binary(
        name = source.removesuffix(".cc"),
        srcs = [source],
        deps = ["//:library"],
    )
    for source in glob(["*.cc"])
]
