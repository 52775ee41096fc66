load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("app"))

# A plan, as text and as JSON.
sw_library(
    name = "report",
    srcs = [
        "format.cc",
        "layer_report.cc",
        "mesh_report.cc",
        "plan_json.cc",
        "plan_report.cc",
    ],
    hdrs = [
        "format.h",
        "layer_report.h",
        "mesh_report.h",
        "plan_json.h",
        "plan_report.h",
        "plan_terms.h",
    ],
    deps = [
        "//base:text",
        "//engine:options",
        "@abseil",
        "@json",
    ],
)

sw_library(
    name = "plan_page",
    srcs = [
        "budget_chart.cc",
        "chart.cc",
        "memory_chart.cc",
        "plan_page.cc",
        "stream_chart.cc",
    ],
    hdrs = [
        "chart.h",
        "plan_charts.h",
        "plan_page.h",
    ],
    deps = [
        ":report",
        "//base:text",
        "//base:version",
        "//engine:core",
        "@abseil",
    ],
)

# What a run writes for other tools.
sw_library(
    name = "run",
    srcs = [
        "step_trace.cc",
        "tensorboard.cc",
    ],
    hdrs = [
        "step_trace.h",
        "tensorboard.h",
    ],
    deps = [
        ":report",
        "//base:status",
        "//engine:options",
        "//io:files",
        "@abseil",
        "@json",
    ],
)
