// The tokenizer and generation files that travel with a model.

#ifndef SHARDWRIGHT_TRAIN_HF_COMPANIONS_H_
#define SHARDWRIGHT_TRAIN_HF_COMPANIONS_H_

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::hf {

inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kTokenizerConfig = "tokenizer_config.json";
inline constexpr const char* kGenerationFile = "generation_config.json";

// Contents, by name. They are read at once, so their folder may go away during
// a long run.
using Companions = std::map<std::string, std::string>;

absl::StatusOr<Companions> ReadCompanions(const std::filesystem::path& folder);

bool IsCompanion(std::string_view name);

// Whether they hold a vocabulary in any form, so that tokens are not bytes.
bool HasVocabulary(const Companions& companions);

// Puts the tokenizer of `file` in place of their own. If it is a folder's
// tokenizer.json, the files that go with it come too.
absl::Status ReplaceTokenizer(const std::filesystem::path& file,
                              Companions& companions);

// The text of a token such as "eos_token", if the tokenizer's files name one.
std::optional<std::string> SpecialToken(const Companions& companions,
                                        std::string_view role);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_TRAIN_HF_COMPANIONS_H_
