load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("nn"))

sw_library(
    name = "nn",
    srcs = [
        "custom_optimizer.cc",
        "init.cc",
        "layers.cc",
        "loss_scale.cc",
        "model.cc",
        "module.cc",
        "muon.cc",
        "optimizers.cc",
        "schedule.cc",
    ],
    hdrs = [
        "batch.h",
        "custom_optimizer.h",
        "init.h",
        "layers.h",
        "loss_scale.h",
        "model.h",
        "module.h",
        "muon.h",
        "optimizers.h",
        "schedule.h",
    ],
    deps = [
        "//base:call_site",
        "//base:numeric",
        "//base:registry",
        "//base:status",
        "//ir:graph",
        "//ir:type",
        "@abseil",
    ],
)

sw_library(
    name = "language_models",
    srcs = [
        "language_model.cc",
        "objectives.cc",
    ],
    hdrs = [
        "language_model.h",
        "objectives.h",
    ],
    deps = [
        ":nn",
        "//ir:graph",
        "@abseil",
    ],
)

sw_library(
    name = "preferences",
    srcs = [
        "pairs.cc",
        "preferences.cc",
    ],
    hdrs = [
        "pairs.h",
        "preferences.h",
    ],
    deps = [
        ":language_models",
        ":nn",
        "//base:status",
        "//ir:graph",
        "@abseil",
    ],
)

sw_library(
    name = "experts",
    srcs = ["experts.cc"],
    hdrs = ["experts.h"],
    deps = [
        ":nn",
        "//ir:experts",
        "//ir:graph",
        "@abseil",
    ],
)

sw_library(
    name = "lora",
    srcs = ["lora.cc"],
    hdrs = ["lora.h"],
    deps = [
        ":experts",
        ":nn",
        "//base:call_site",
        "//base:status",
        "@abseil",
        "@pcre2",
    ],
)

sw_library(
    name = "decoder",
    srcs = [
        "attention.cc",
        "decoder.cc",
        "decoder_layer.cc",
        "delta_net.cc",
        "gated_mlp.cc",
        "parallel_experts.cc",
        "per_layer_inputs.cc",
        "rotary.cc",
    ],
    hdrs = [
        "attention.h",
        "decoder.h",
        "decoder_layer.h",
        "delta_net.h",
        "gated_mlp.h",
        "parallel_experts.h",
        "per_layer_inputs.h",
        "rotary.h",
    ],
    deps = [
        ":experts",
        ":language_models",
        ":nn",
        "//ir:experts",
        "//ir:graph",
        "@abseil",
    ],
)
