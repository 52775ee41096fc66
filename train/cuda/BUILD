load("//tools:rules.bzl", "sw_library")

# Linking this gives a program `device: cuda`.
sw_library(
    name = "platform",
    visibility = [
        "//:__pkg__",
        "//bench:__subpackages__",
        "//tests:__subpackages__",
    ],
)
