load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//kernels/cuda:__subpackages__",
    "//platform/cuda:__pkg__",
    "//tests:__subpackages__",
])

sw_library(
    name = "math",
    hdrs = ["math.h"],
)

sw_library(
    name = "arguments",
    hdrs = ["arguments.h"],
)

# The headers that generated kernels include, as initialisers {name, text}.
genrule(
    name = "headers",
    srcs = [
        "access.h",
        "arguments.h",
        "math.h",
        "ptx.h",
    ],
    outs = ["headers.inc"],
    cmd = """for file in $(SRCS); do
      printf '{"%s", R"header(%s\\n)header"},\\n' "$$(basename $$file)" "$$(cat $$file)"
    done >$@""",
)

sw_library(
    name = "jit",
    srcs = [
        "chain.cc",
        "compiler.cc",
        "disk_cache.cc",
        "headers.inc",
        "source.cc",
    ],
    hdrs = [
        "chain.h",
        "compiler.h",
        "disk_cache.h",
        "source.h",
    ],
    deps = [
        ":arguments",
        "//base:numeric",
        "//base:status",
        "//base:warning",
        "//ir:graph",
        "//kernels/cuda:binders",
        "//runtime:shared_library",
        "//runtime/cuda:device",
        "@abseil",
        "@cuda//:headers",
    ],
)
