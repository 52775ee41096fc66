load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("ir"))

sw_library(
    name = "dtype",
    hdrs = ["dtype.h"],
    deps = ["//base:numeric"],
)

sw_library(
    name = "type",
    srcs = [
        "attributes.cc",
        "fp8.cc",
        "links.cc",
        "matmul_form.cc",
        "mesh.cc",
        "type.cc",
    ],
    hdrs = [
        "attributes.h",
        "fp8.h",
        "limits.h",
        "links.h",
        "matmul_form.h",
        "mesh.h",
        "state.h",
        "target.h",
        "tier.h",
        "type.h",
    ],
    deps = [
        ":dtype",
        "//base:call_site",
        "//base:numeric",
        "//base:status",
        "//base:warning",
        "@abseil",
    ],
)

sw_library(
    name = "grouped_form",
    hdrs = ["grouped_form.h"],
    deps = [":type"],
)

sw_library(
    name = "joined",
    hdrs = ["joined.h"],
)

sw_library(
    name = "nf4",
    srcs = ["nf4.cc"],
    hdrs = ["nf4.h"],
    deps = [
        ":type",
        "//base:numeric",
    ],
)

sw_library(
    name = "rounding",
    hdrs = ["rounding.h"],
    deps = [":type"],
)

# One library, because gradient rules are written with the functions that build
# graphs, and those look up op definitions.
sw_library(
    name = "graph",
    srcs = [
        "autograd.cc",
        "axes.cc",
        "builder.cc",
        "chain.cc",
        "collectives.cc",
        "functions.cc",
        "graph.cc",
        "linear_attention.cc",
        "node_views.cc",
        "op.cc",
        "op_registry.cc",
        "tensor.cc",
    ] + glob(["ops/*.cc"]),
    hdrs = [
        "autograd.h",
        "axes.h",
        "builder.h",
        "chain.h",
        "collectives.h",
        "elementwise.h",
        "functions.h",
        "graph.h",
        "linear_attention.h",
        "node_views.h",
        "op.h",
        "op_code.h",
        "op_registry.h",
        "ops/families.h",
        "optimizer.h",
        "tensor.h",
    ],
    implementation_deps = [
        ":grouped_form",
        ":joined",
        ":nf4",
        ":rounding",
    ],
    deps = [
        ":type",
        "//base:call_site",
        "//base:numeric",
        "//base:registry",
        "//base:shared_string",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "experts",
    srcs = ["experts.cc"],
    hdrs = ["experts.h"],
    deps = [":graph"],
)

sw_library(
    name = "text",
    srcs = [
        "parser.cc",
        "printer.cc",
    ],
    hdrs = ["text.h"],
    deps = [
        ":graph",
        ":program",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "verifier",
    srcs = ["verifier.cc"],
    hdrs = ["verifier.h"],
    deps = [
        ":graph",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    deps = [
        ":graph",
        ":type",
        "//base:numeric",
    ],
)

sw_library(
    name = "race_verifier",
    srcs = ["race_verifier.cc"],
    hdrs = ["race_verifier.h"],
    deps = [
        ":graph",
        ":program",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "order_verifier",
    srcs = ["order_verifier.cc"],
    hdrs = ["order_verifier.h"],
    deps = [
        ":graph",
        ":program",
        "//base:status",
        "@abseil",
    ],
)

sw_library(
    name = "provenance",
    srcs = ["provenance.cc"],
    hdrs = ["provenance.h"],
    deps = [":graph"],
)

sw_library(
    name = "sample_check",
    srcs = ["sample_check.cc"],
    hdrs = ["sample_check.h"],
    deps = [
        ":graph",
        "//base:status",
        "@abseil",
    ],
)
