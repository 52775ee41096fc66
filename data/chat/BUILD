load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "chat",
    srcs = [
        "chat_template.cc",
        "delimiters.cc",
        "encoder.cc",
        "forms.cc",
        "marks.cc",
        "messages.cc",
        "renderer.cc",
        "targets.cc",
        "template_files.cc",
        "turns.cc",
    ],
    hdrs = [
        "chat_template.h",
        "conversation.h",
        "delimiters.h",
        "encoder.h",
        "forms.h",
        "marks.h",
        "messages.h",
        "renderer.h",
        "targets.h",
        "template_files.h",
        "turns.h",
    ],
    deps = [
        "//base:status",
        "//data/jinja",
        "//data/tokenizer",
        "//io:files",
        "//io:json",
        "@abseil",
        "@json",
    ],
)
