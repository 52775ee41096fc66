// A SentencePiece model, restated as a tokenizer.json.

#ifndef SHARDWRIGHT_MODELS_HF_SENTENCEPIECE_H_
#define SHARDWRIGHT_MODELS_HF_SENTENCEPIECE_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/io/json.h"

namespace shardwright::hf {

struct ConvertedTokenizer {
  // The model and the added tokens, with no steps before or after them.
  std::string json;
  // The tokens that the model names, by keys such as "bos_token".
  std::map<std::string, std::string> roles;
  bool prefix_space = false;
};

// `model` is the content of a tokenizer.model. Merges are ranked by their
// scores, as in SentencePiece. Any model but plain BPE is refused by name.
absl::StatusOr<ConvertedTokenizer> ConvertSentencePiece(std::string_view model);

// Gives `tokenizer` the steps that mark spaces as SentencePiece does, and their
// decoder. With `legacy`, the text after an added token gets the prefix too.
void MarkSpaces(bool prefix_space, bool legacy, io::Json& tokenizer);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_SENTENCEPIECE_H_
