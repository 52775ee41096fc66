load("//tools:layers.bzl", "users_of")
load("//tools:rules.bzl", "sw_library")

package(default_visibility = users_of("data"))

sw_library(
    name = "tokenizer",
    srcs = [
        "added_tokens.cc",
        "alphabet.cc",
        "bpe.cc",
        "fields.cc",
        "nfc.cc",
        "normalizer.cc",
        "offsets.cc",
        "pattern.cc",
        "post_processor.cc",
        "pre_tokenizer.cc",
        "regex.cc",
        "tokenizer.cc",
        "utf8.cc",
        "vocabulary.cc",
    ],
    hdrs = [
        "added_tokens.h",
        "alphabet.h",
        "bpe.h",
        "byte_span.h",
        "fields.h",
        "hash_map.h",
        "merge_table.h",
        "nfc.h",
        "normalizer.h",
        "offsets.h",
        "pattern.h",
        "post_processor.h",
        "pre_tokenizer.h",
        "regex.h",
        "tokenizer.h",
        "utf8.h",
        "vocabulary.h",
    ],
    deps = [
        "//base:status",
        "//base:text",
        "//io:json",
        "@abseil",
        "@json",
        "@pcre2",
        "@utf8proc",
        "@xxhash",
    ],
)
