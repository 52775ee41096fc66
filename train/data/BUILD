load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__subpackages__",
    "//examples:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "data",
    srcs = [
        "dataset.cc",
        "sampler.cc",
        "token_file.cc",
        "token_stream.cc",
    ],
    hdrs = [
        "dataset.h",
        "sampler.h",
        "token_file.h",
        "token_stream.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//nn:llama",
        "//train/engine:options",
        "//train/files",
        "@abseil",
    ],
)
