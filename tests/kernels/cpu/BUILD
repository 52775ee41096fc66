load("//tools:rules.bzl", "sw_test", "sw_test_library")

sw_test_library(
    name = "table",
    srcs = ["table_test.cc"],
    deps = [
        "//tests/ops:cpu_backend",
        "//tests/ops:harness",
        "@highway",
    ],
    alwayslink = True,
)

# Once with all that the processor has, and once each as if it were an older one. Those two have no
# bf16 matmul.
[
    sw_test(
        name = name,
        srcs = [],
        env = env,
        deps = [":table"],
    )
    for name, env in {
        "table_avx2_test": {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        "table_sse_test": {"ONEDNN_MAX_CPU_ISA": "SSE41"},
        "table_test": {},
    }.items()
]
