// Which tokenizer a command uses.

#ifndef SHARDWRIGHT_APP_TRAINER_TOKENIZERS_H_
#define SHARDWRIGHT_APP_TRAINER_TOKENIZERS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/tokenizer/tokenizer.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

struct ChosenTokenizer {
  std::string name;  // Config::kBytes, or a path.
  // An unsupported tokenizer is an error only if there is text to tokenize.
  absl::StatusOr<text::Tokenizer> tokenizer = text::Tokenizer::Bytes();
  std::optional<int32_t> end_token;
  // It is true if this tokenizer replaces the model's own.
  bool replaces = false;
  // An export needs these files to tokenize in the same way.
  hf::Companions files;
};

// `name` is Config::kBytes, a tokenizer.json, a tokenizer.model or their
// folder.
absl::StatusOr<ChosenTokenizer> OpenTokenizer(const std::string& name);

// Without a `name`, the tokenizer is the model's own. Bytes stand in for that
// only if the model has none, and its weights cannot be made for one.
absl::StatusOr<ChosenTokenizer> ChooseTokenizer(
    const std::optional<std::string>& name, const hf::ModelSource& source,
    data::Version version = data::Version::kLatest);

// Returns whether the source is a qwen2 model with a tokenizer.json that lacks
// Qwen's pattern.
bool DepartsFromQwen(const hf::ModelSource& source);

// Turns the argument of --tokenizer into a name for OpenTokenizer.
absl::StatusOr<std::string> ResolveTokenizer(const std::string& argument);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_TOKENIZERS_H_
