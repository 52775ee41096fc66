#ifndef SHARDWRIGHT_APP_TRAINER_TEXT_MODEL_H_
#define SHARDWRIGHT_APP_TRAINER_TEXT_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/app/generate/generation_config.h"
#include "shardwright/app/generate/generator.h"
#include "shardwright/app/generate/text_stream.h"

namespace shardwright::generate {

struct Message {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
};

// A model with its tokenizer, chat template and generation settings, as
// `shardwright sample` opens them. Copies share one immutable state.
class TextModel {
 public:
  // `name` is anything that model.from takes and that has weights, such as a
  // Hugging Face folder or a name on the hub. `tokenizer` replaces the model's
  // own: it is `bytes`, or the path of a tokenizer's file or folder. No weight
  // is read before Compile.
  static absl::StatusOr<TextModel> Open(
      const std::string& name,
      const std::optional<std::string>& tokenizer = std::nullopt);

  // It refuses a context that is longer than positions().
  absl::StatusOr<Generator> Compile(const GeneratorOptions& options) const;

  // A text to continue, after the tokens that the tokenizer begins one with.
  absl::StatusOr<Tokens> Encode(std::string_view text) const;
  // A conversation through the chat template, up to the assistant's next words.
  absl::StatusOr<Tokens> EncodeChat(std::span<const Message> messages) const;

  // The model's settings, with `overrides` on top. A text ends at the model's
  // end tokens, and an answer in a chat also where the template ends a turn.
  Settings TextSettings(const GivenSettings& overrides = {}) const;
  absl::StatusOr<Settings> ChatSettings(
      const GivenSettings& overrides = {}) const;

  // The text of new tokens, without the stop tokens of `settings`. They begin
  // a text if they are an answer, or if the prompt was empty.
  std::string Decode(std::span<const int32_t> tokens, const Settings& settings,
                     bool begins_text = false) const;
  // These two do the same one token at a time.
  TextStream Stream(bool begins_text) const;
  std::string BytesOf(int32_t token, const Settings& settings) const;

  // The longest text that the model takes, if its config says.
  std::optional<int64_t> positions() const;
  // Refuses a prompt of more tokens than that.
  absl::Status CheckFits(const Tokens& prompt) const;

  // Names each setting of generation_config.json that has no effect here.
  const std::vector<std::string>& warnings() const;

 private:
  struct State;

  explicit TextModel(std::shared_ptr<const State> state)
      : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_TRAINER_TEXT_MODEL_H_
