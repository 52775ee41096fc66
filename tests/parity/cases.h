// The runs that fixture/ has records of.

#ifndef SHARDWRIGHT_TESTS_PARITY_CASES_H_
#define SHARDWRIGHT_TESTS_PARITY_CASES_H_

#include <array>
#include <string_view>

namespace shardwright::parity {

struct Case {
  std::string_view model;
  std::string_view optimizer;
  bool adapts = false;     // It trains an adapter from PEFT, as PEFT did.
  bool quantizes = false;  // Its base is in NF4, as under bitsandbytes.
};

inline constexpr auto kCases = std::to_array<Case>({
    {"tied", "adamw"},
    {"tied", "sgd"},
    {"untied", "adamw"},
    {"untied", "sgd"},
});

// These train on JSONL samples, which are packed. PyTorch took them one by one.
inline constexpr auto kFamilies = std::to_array<Case>({
    {"llama3", "sgd"},  {"smollm2", "sgd"},     {"mistral", "sgd"},
    {"qwen2", "sgd"},   {"qwen3", "sgd"},       {"gpt2", "sgd"},
    {"mixtral", "sgd"}, {"qwen3_moe", "sgd"},   {"gemma3", "sgd"},
    {"qwen3_5", "sgd"}, {"qwen3_5_moe", "sgd"}, {"gemma2", "sgd"},
    {"gemma4", "sgd"},  {"gemma4_moe", "sgd"},  {"gemma4_unified", "sgd"},
    {"gpt_oss", "sgd"}, {"phi3", "sgd"},        {"smollm3", "sgd"},
    {"olmo2", "sgd"},   {"olmo3", "sgd"},
});

// make_adapters.py says how each is configured.
inline constexpr auto kAdapters = std::to_array<Case>({
    {"untied", "adamw", true},
    {"gpt2", "sgd", true},
    {"mixtral", "sgd", true},
});

// These adapt layers that Llama lacks, or lie next to ops that it lacks.
inline constexpr auto kFamilyAdapters = std::to_array<Case>({
    {"qwen3_5", "sgd", true},
    {"gemma4", "sgd", true},
    {"gpt_oss", "sgd", true},
    {"phi3", "sgd", true},
});

// Adapters on a 4-bit base, from make_nf4.py.
inline constexpr auto kQuantized = std::to_array<Case>({
    {"untied", "adamw", true, true},
    {"gpt2", "sgd", true, true},
});

// From make_muon.py.
inline constexpr auto kMuon = std::to_array<Case>({
    {"untied", "muon"},
    {"qwen3_moe", "muon"},
});

}  // namespace shardwright::parity

#endif  // SHARDWRIGHT_TESTS_PARITY_CASES_H_
