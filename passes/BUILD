load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "pass",
    srcs = [
        "decisions.cc",
        "rewriter.cc",
    ],
    hdrs = [
        "decisions.h",
        "pass.h",
        "rewriter.h",
    ],
    deps = [
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "passes",
    srcs = [
        "apply_optimizer.cc",
        "autograd.cc",
        "cast_before_gather.cc",
        "fold_casts.cc",
        "fuse_accumulation.cc",
        "keep_working_copies.cc",
        "mix_precision.cc",
        "overlap_reductions.cc",
        "prefetch_gathers.cc",
        "reduce_gradients.cc",
        "remove_dead_code.cc",
        "shard_weights.cc",
        "unroll.cc",
    ],
    hdrs = ["passes.h"],
    deps = [
        ":pass",
        "//base:numeric",
        "//base:status",
        "//ir:graph",
    ],
)

sw_library(
    name = "placement",
    srcs = [
        "buffers.cc",
        "events.cc",
        "packing.cc",
    ],
    hdrs = [
        "buffers.h",
        "events.h",
        "packing.h",
    ],
    deps = [
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:program",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "pipeline.cc",
    ],
    hdrs = [
        "compiler.h",
        "pipeline.h",
    ],
    deps = [
        ":pass",
        ":passes",
        ":placement",
        "//base:status",
        "//base:text",
        "//ir:graph",
        "//ir:program",
        "//ir:race_verifier",
        "//ir:text",
        "//ir:type",
        "//ir:verifier",
        "@abseil",
    ],
)
