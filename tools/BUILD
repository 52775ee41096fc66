load(":precompiled.bzl", "precompiled_header")
load(":rules.bzl", "UNOPTIMISED")

package(default_visibility = ["//:__subpackages__"])

config_setting(
    name = "precompiled",
    define_values = {"precompiled": "true"},
)

# Nearly every compilation reads most of these.
COMMON_HEADERS = [
    "absl/status/statusor.h",
    "absl/strings/str_cat.h",
    "absl/strings/str_format.h",
    "absl/strings/str_join.h",
    "algorithm",
    "array",
    "chrono",
    "cmath",
    "filesystem",
    "functional",
    "map",
    "memory",
    "optional",
    "ranges",
    "set",
    "span",
    "string",
    "thread",
    "variant",
    "vector",
]

precompiled_header(
    name = "precompiled_for_product",
    headers = COMMON_HEADERS,
    deps = ["@abseil"],
)

precompiled_header(
    name = "precompiled_for_tests",
    copts = UNOPTIMISED,
    headers = COMMON_HEADERS + [
        "catch2/catch_test_macros.hpp",
        "catch2/generators/catch_generators.hpp",
    ],
    deps = [
        "@abseil",
        "@catch2",
    ],
)
