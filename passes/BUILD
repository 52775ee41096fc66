load("//tools:rules.bzl", "sw_library")

package(default_visibility = [
    "//:__pkg__",
    "//bench:__pkg__",
    "//passes:__subpackages__",
    "//tests:__subpackages__",
    "//train:__subpackages__",
])

sw_library(
    name = "machine",
    srcs = [
        "gpu_profiles.cc",
        "machine.cc",
    ],
    hdrs = [
        "gpu_profiles.h",
        "machine.h",
    ],
    deps = [
        "//base:status",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "costs",
    srcs = [
        "costs.cc",
        "simulator.cc",
    ],
    hdrs = [
        "costs.h",
        "simulator.h",
    ],
    deps = [
        ":machine",
        "//ir:graph",
        "//ir:program",
        "//ir:type",
        "//kernels/catalog",
    ],
)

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
        ":costs",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "passes",
    srcs = [
        "activations.cc",
        "apply_optimizer.cc",
        "autograd.cc",
        "baselines.cc",
        "bucket_collectives.cc",
        "cast_before_gather.cc",
        "fold_casts.cc",
        "keep_working_copies.cc",
        "mix_precision.cc",
        "overlap_reductions.cc",
        "prefetch_gathers.cc",
        "recompute.cc",
        "reduce_gradients.cc",
        "remove_dead_code.cc",
        "shard_weights.cc",
        "transfers.cc",
        "unroll.cc",
    ],
    hdrs = [
        "activations.h",
        "baselines.h",
        "passes.h",
        "transfers.h",
    ],
    deps = [
        ":costs",
        ":pass",
        ":placement",
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "@abseil",
    ],
)

sw_library(
    name = "placement",
    srcs = [
        "buffers.cc",
        "events.cc",
        "liveness.cc",
        "packing.cc",
        "windows.cc",
    ],
    hdrs = [
        "buffers.h",
        "events.h",
        "liveness.h",
        "packing.h",
        "windows.h",
    ],
    deps = [
        ":costs",
        "//base:numeric",
        "//base:status",
        "//ir:graph",
        "//ir:program",
        "//ir:type",
        "//kernels/catalog",
        "@abseil",
    ],
)

sw_library(
    name = "compiler",
    srcs = [
        "compiler.cc",
        "pipeline.cc",
        "registry.cc",
    ],
    hdrs = [
        "compiler.h",
        "pipeline.h",
    ],
    deps = [
        ":pass",
        ":passes",
        ":placement",
        "//base:call_site",
        "//base:registry",
        "//base:status",
        "//base:text",
        "//ir:graph",
        "//ir:program",
        "//ir:race_verifier",
        "//ir:text",
        "//ir:type",
        "//ir:verifier",
        "//passes/fusion",
        "//passes/offload",
        "@abseil",
    ],
)
