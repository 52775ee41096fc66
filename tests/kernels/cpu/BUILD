load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "cases",
    srcs = [
        "scale_test.cc",
        "table_test.cc",
    ],
    deps = [
        "//base:numeric",
        "//conformance",
        "//ir:graph",
        "//kernels/catalog",
        "//kernels/cpu:processor",
        "//tests/conformance:cpu_backend",
        "@highway",
    ],
    alwayslink = True,
)

# Once with all that the processor has, and once each as if it were an older one. Those two have no
# bf16 matmul. OpenMP is offered threads, so that any use of them shows.
[
    sw_test(
        name = name,
        size = "medium",
        srcs = [],
        env = dict(
            env,
            OMP_NUM_THREADS = "4",
        ),
        deps = [":cases"],
    )
    for name, env in {
        "avx2_test": {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        "sse_test": {"ONEDNN_MAX_CPU_ISA": "SSE41"},
        "native_test": {},
    }.items()
]
