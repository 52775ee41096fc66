// What the files beside a tokenizer.json change about it. transformers 4 and 5
// disagree on some of that, and each tokenizer class has ways of its own.

#ifndef SHARDWRIGHT_MODELS_HF_TOKENIZER_FILES_H_
#define SHARDWRIGHT_MODELS_HF_TOKENIZER_FILES_H_

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/models/hf/companions.h"

namespace shardwright::hf {

struct MergedTokenizer {
  // The same files, rewritten so that tokenizer.json alone decides the ids,
  // here and in every version of transformers.
  Companions files;
  std::optional<std::string> eos_token;
};

// Applies the tokens that the other files add and name, as transformers 5 does.
// `companions` must have a tokenizer.json, and errors name files in `folder`.
absl::StatusOr<MergedTokenizer> MergeTokenizerFiles(
    Companions companions, const std::filesystem::path& folder);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_TOKENIZER_FILES_H_
