#include "shardwright/app/trainer/sample.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "nlohmann/json.hpp"
#include "shardwright/app/generate/predictor.h"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/base/status.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::trainer {
namespace {

// Removes from `bytes` and returns its characters, with U+FFFD for each byte
// that is part of none. Unless it is the `end`, the next token may complete
// the last, so that stays.
std::string TakeCharacters(std::string& bytes, bool end) {
  std::string text;
  while (true) {
    const size_t valid = text::ValidUtf8Size(bytes);
    text.append(bytes, 0, valid);
    bytes.erase(0, valid);
    if (bytes.size() < (end ? 1 : text::kMaxCharBytes)) return text;
    text += "\uFFFD";
    bytes.erase(0, 1);
  }
}

absl::StatusOr<std::vector<int32_t>> EncodePrompt(
    std::string_view prompt, const ChosenTokenizer& chosen,
    const hf::ModelConfig& model) {
  const data::Encoding encoding{model.vocab_size(), chosen.tokenizer};
  std::vector<int32_t> ids;
  SW_RETURN_IF_ERROR(WithContext(encoding.Encode(prompt, ids), "the prompt"));
  data::OpenText(*chosen.tokenizer, ids);
  // In training, each text but the first follows the end of another.
  if (ids.empty() && chosen.end_token) ids.push_back(*chosen.end_token);
  if (ids.empty())
    return Invalid(
        "the prompt is empty, and the tokenizer has no token to start from");
  SW_RETURN_IF_ERROR(encoding.CheckVocabulary(ids));
  const absl::Status fits =
      model.CheckLength(std::ssize(ids), nn::Row::kPacked);
  if (!fits.ok())
    return Invalid("the prompt's length in tokens ", fits.message());
  return ids;
}

}  // namespace

absl::Status Sample(const SampleRequest& request) {
  SW_ASSIGN_OR_RETURN(const hf::ModelSource source,
                      OpenModelSource({.from = request.folder}));
  if (!source.weights)
    return Invalid(request.folder,
                   " has no weights; name a folder with safetensors files");
  SW_ASSIGN_OR_RETURN(const ChosenTokenizer chosen,
                      ChooseTokenizer(request.tokenizer, source));
  SW_ASSIGN_OR_RETURN(const text::Tokenizer tokenizer, chosen.tokenizer);
  SW_ASSIGN_OR_RETURN(const std::vector<int32_t> prompt,
                      EncodePrompt(request.prompt, chosen, source.config));
  // A config's ids are of its own tokenizer, and bytes have none to spare.
  std::vector<int64_t> stops;
  if (!request.tokenizer && !tokenizer.is_bytes())
    stops = hf::StopTokens(source);
  if (chosen.end_token) stops.push_back(*chosen.end_token);

  generate::Predictor predictor(source, request.device);
  std::vector<int32_t> ids = prompt;
  std::string pending;
  std::string completion;
  // The space that such a tokenizer puts before a text is no part of it.
  bool drops_space = tokenizer.marks_start() && request.prompt.empty();
  for (int64_t draw = 0; draw < request.tokens; ++draw) {
    if (StopSignal() != 0) return Stopped(StopSignal());
    SW_ASSIGN_OR_RETURN(std::vector<float> logits, predictor.Logits(ids));
    // A padded vocabulary has rows that stand for no text.
    logits.resize(std::min<size_t>(logits.size(), tokenizer.size()));
    SW_ASSIGN_OR_RETURN(ids.emplace_back(), request.choice.Pick(logits, draw));
    const bool stop = std::ranges::count(stops, ids.back()) > 0;
    if (!stop) pending += tokenizer.Decode(ids.back());
    if (drops_space && !pending.empty()) {
      if (pending[0] == ' ') pending.erase(0, 1);
      drops_space = false;
    }
    const std::string piece =
        TakeCharacters(pending, stop || draw + 1 == request.tokens);
    completion += piece;
    if (!request.as_json)
      SW_RETURN_IF_ERROR(Print(draw == 0 ? request.prompt + piece : piece));
    if (stop) break;
  }
  if (!request.as_json) return Print("\n");
  return Print(report::JsonText(
      {{"completion", completion},
       {"prompt_ids", prompt},
       {"completion_ids",
        std::vector(ids.begin() + std::ssize(prompt), ids.end())}}));
}

}  // namespace shardwright::trainer
