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
        "//models/gemma2",
        "//models/gemma3",
        "//models/gemma4",
        "//models/gpt2",
        "//models/gpt_oss",
        "//models/llama",
        "//models/mistral",
        "//models/mixtral",
        "//models/olmo",
        "//models/phi3",
        "//models/qwen2",
        "//models/qwen3",
        "//models/qwen3_5",
        "//models/qwen3_moe",
        "//models/smollm3",
        "@abseil",
    ],
)
