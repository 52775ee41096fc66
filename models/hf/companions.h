// The tokenizer, generation and processor files that travel with a model.

#ifndef SHARDWRIGHT_MODELS_HF_COMPANIONS_H_
#define SHARDWRIGHT_MODELS_HF_COMPANIONS_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright::hf {

inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kSentencePieceFile = "tokenizer.model";
inline constexpr const char* kTekkenFile = "tekken.json";
inline constexpr const char* kTokenizerConfig = "tokenizer_config.json";
inline constexpr const char* kSpecialTokensFile = "special_tokens_map.json";
inline constexpr const char* kAddedTokensFile = "added_tokens.json";
inline constexpr const char* kGenerationFile = "generation_config.json";
// It has a .jinja file for each chat template but the default.
inline constexpr const char* kTemplateFolder = "additional_chat_templates";

// Contents, by their paths in the folder. They are read at once, so their
// folder may go away during a long run.
using Companions = std::map<std::string, std::string>;

// The names of all that a model may have, outside kTemplateFolder.
std::vector<std::string> CompanionNames();

// The paths in `folder` of those that it has.
std::vector<std::string> ListCompanions(const std::filesystem::path& folder);

absl::StatusOr<Companions> ReadCompanions(const std::filesystem::path& folder);

// Whether they hold a tokenizer in any form, so that tokens are not bytes.
bool HasTokenizer(const Companions& companions);

// The tokenizer.json of `folder`, unless it has only a tokenizer.model.
std::filesystem::path TokenizerPath(const std::filesystem::path& folder);

// Leaves only what is no part of a tokenizer.
void DropTokenizer(Companions& companions);

// Puts the tokenizer of `file` in place of their own. If it is a folder's
// tokenizer.json or tokenizer.model, the files that go with it come too. A
// name with ".model" in it, other than a .json, is of a SentencePiece model.
absl::Status ReplaceTokenizer(const std::filesystem::path& file,
                              Companions& companions);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_COMPANIONS_H_
