// What the files beside a tokenizer.json change about it. transformers 4 and 5
// disagree on some of that, and each tokenizer class has ways of its own.

#ifndef SHARDWRIGHT_MODELS_HF_TOKENIZER_FILES_H_
#define SHARDWRIGHT_MODELS_HF_TOKENIZER_FILES_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/companions.h"

namespace shardwright::hf {

struct MergedTokenizer {
  // The same files, rewritten so that tokenizer.json alone decides the ids,
  // here and in every version of transformers.
  Companions files;
  io::Json tree;  // The tokenizer.json among them, parsed.
  std::optional<std::string> eos_token;
  // One more than the largest id, without the new tokens and with them.
  int64_t old_size = 0;
  int64_t size = 0;
};

// Applies the tokens that the other files add and name, as transformers 5 does,
// and then adds `new_tokens` as special tokens. Without a tokenizer.json, one
// is made from the tokenizer.model. Errors name `path`, which is where that
// file is from, or files beside it. Merging the result again changes nothing.
absl::StatusOr<MergedTokenizer> MergeTokenizerFiles(
    Companions companions, const std::filesystem::path& path,
    std::span<const std::string> new_tokens = {});

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_TOKENIZER_FILES_H_
