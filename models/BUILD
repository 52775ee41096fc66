load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("models"))

sw_library(
    name = "registry",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base:call_site",
        "//base:registry",
        "//base:status",
        "//models/family",
        "//models/gemma3",
        "//models/gpt2",
        "//models/llama",
        "//models/mistral",
        "//models/mixtral",
        "//models/qwen2",
        "//models/qwen3",
        "//models/qwen3_moe",
        "@abseil",
    ],
)
