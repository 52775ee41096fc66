// Which tokenizer a command uses.

#ifndef SHARDWRIGHT_TRAIN_CLI_TOKENIZERS_H_
#define SHARDWRIGHT_TRAIN_CLI_TOKENIZERS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/train/hf/source.h"
#include "shardwright/train/tokenizer/tokenizer.h"

namespace shardwright::cli {

struct ChosenTokenizer {
  std::string name;  // Config::kBytes, or a path.
  // One that we cannot run is no fault until there is text.
  absl::StatusOr<text::Tokenizer> tokenizer = text::Tokenizer::Bytes();
  std::optional<int32_t> end_token;
  bool replaces = false;  // Whether it is in place of the model's.
};

// `name` is Config::kBytes, a tokenizer.json or its folder, whose files then
// replace those in `companions`. Without it, the tokenizer is that of the model
// in `folder`, whose files `companions` are, or bytes if it has none.
absl::StatusOr<ChosenTokenizer> ChooseTokenizer(
    const std::optional<std::string>& name, const std::filesystem::path& folder,
    hf::Companions& companions);

// A warning, if weights that are about to be fed bytes seem made for more.
std::optional<std::string> DoubtBytes(const hf::ModelSource& source);

// The `name` for what was typed after --tokenizer.
absl::StatusOr<std::string> ResolveTokenizer(const std::string& argument);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_TOKENIZERS_H_
