load("//tools:rules.bzl", "sw_library")

# Leaves AVX-512, AVX2 and SSE2. Each one more compiles every loop again.
UNUSED_TARGETS = [
    "HWY_AVX10_2",
    "HWY_AVX3_DL",
    "HWY_AVX3_SPR",
    "HWY_AVX3_ZEN4",
    "HWY_SSE4",
    "HWY_SSSE3",
]

LOOPS = [
    "element_loops.cc",
    "recurrent_loops.cc",
    "row_loops.cc",
    "stream_loops.cc",
    "tile_loops.cc",
    "update_loops.cc",
]

sw_library(
    name = "simd",
    srcs = LOOPS + ["vector-inl.h"],
    hdrs = [
        "element_loops.h",
        "floats.h",
        "recurrent_loops.h",
        "row_loops.h",
        "stream_loops.h",
        "tile_loops.h",
        "update_loops.h",
    ],
    copts = [
        # GCC vectorises dropout's random numbers only at this level.
        "-O3",
        # The loops say where they fuse a multiply and an add. Left to the compiler, a run's last
        # vector could round differently from the others.
        "-ffp-contract=off",
    ],
    # Highway includes each file again for every instruction set.
    join = False,
    local_defines = ["HWY_DISABLED_TARGETS=" + "\\(%s\\)" % "+".join(UNUSED_TARGETS)],
    visibility = ["//kernels/cpu:__subpackages__"],
    deps = [
        "//base:numeric",
        "//ir:dtype",
        "//ir:rounding",
        "@highway",
    ],
)
