load("//tools:rules.bzl", "sw_binary", "sw_library")
load("//tools/package:headers.bzl", "own_headers")

package(default_visibility = ["//visibility:public"])

sw_binary(
    name = "shardwright",
    srcs = ["//app/cli:shardwright.cc"],
    deps = [
        "//app/cli:main",
        "//platform/cuda:platform",
    ],
)

# The libraries behind shardwright.h.
PUBLIC = [
    "//base:call_site",
    "//base:status",
    "//base:version",
    "//comm:job",
    "//ir:graph",
    "//ir:type",
    "//nn",
    "//ir:experts",
    "//nn:decoder",
    "//nn:experts",
    "//nn:language_models",
    "//nn:lora",
    "//nn:preferences",
    "//passes:compiler",
    "//passes:costs",
    "//passes:pass",
    "//runtime:custom_kernels",
    "//engine/checkpoint",
    "//app/cli:main",
    "//app/config",
    "//app/config/load",
    "//app/generate",
    "//app/generate:choice",
    "//app/trainer",
    "//engine:core",
    "//engine:custom_op",
    "//engine:options",
    "//models:registry",
    "//models/family",
    "//models/gpt2",
    "//models/hf",
    "//models/llama",
]

# What a C++ program depends on.
sw_library(
    name = "library",
    hdrs = ["shardwright.h"],
    deps = PUBLIC + [
        "//engine",
        "//platform/cuda:platform",
    ],
)

# It has all the code of its direct dependencies, and of the others only what those use.
# buildifier: disable=native-cc-shared-library
cc_shared_library(
    name = "shared_library",
    shared_lib_name = "libshardwright.so",
    tags = ["manual"],
    user_link_flags = [
        "-Wl,-soname,libshardwright.so",
        "-Wl,--no-undefined",
        "-lrt",  # For the CUDA runtime. The rule drops the linkopts of a prebuilt library.
    ],
    visibility = ["//visibility:private"],
    deps = PUBLIC + [":library"],
)

own_headers(
    name = "headers",
    library = ":library",
    visibility = ["//visibility:private"],
)

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/**"]),
    visibility = ["//tests:__subpackages__"],
)

# The relocatable archive that docs/linking.md describes.
genrule(
    name = "package",
    srcs = [
        ":headers",
        ":manual",
        ":shardwright",
        ":shared_library",
        "//data/files/arrow:libshardwright_arrow.so",
        "//examples:files",
        "@arrow//:licenses",
        "//tools/package:templates",
        "@packaging//:files",
        "@cuda//:licenses",
        "@cutlass//:licenses",
    ],
    outs = ["shardwright.tar.gz"],
    cmd = "$(location //tools/package:pack.sh) $@ $(location :shardwright) $(location :shared_library) $(location //data/files/arrow:libshardwright_arrow.so) $$(dirname $(location @packaging//:prefix)) $(locations @arrow//:licenses) $(locations @cuda//:licenses) $(locations @cutlass//:licenses) $(locations :manual) $(locations //examples:files)",
    tags = ["manual"],
    tools = [
        "//tools/package:pack.sh",
        "@packaging//:prefix",
    ],
)
