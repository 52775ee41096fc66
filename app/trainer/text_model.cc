#include "shardwright/app/trainer/text_model.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/encoder.h"
#include "shardwright/data/encoding/encoding.h"

namespace shardwright::generate {

struct TextModel::State {
  absl::StatusOr<Tokens> Encode(std::string_view text) const {
    Tokens ids;
    SW_RETURN_IF_ERROR(WithContext(encoding.Encode(text, ids), "the prompt"));
    return ids;
  }

  Settings SettingsFor(const GivenSettings& overrides,
                       int64_t default_new_tokens) const {
    Settings settings = generation.Apply(overrides, default_new_tokens);
    settings.stop_tokens = end_tokens;
    settings.vocabulary = tokenizer.size();
    return settings;
  }

  hf::ModelSource source;
  text::Tokenizer tokenizer;
  data::Encoding encoding;
  Tokens end_tokens;
  GenerationConfig generation;
};

namespace {

absl::StatusOr<chat::Encoder> OpenTemplate(const std::string& name,
                                           const hf::Companions& files,
                                           const text::Tokenizer& tokenizer) {
  absl::StatusOr<chat::Encoder> encoder = chat::Encoder::Create(
      files, name, tokenizer,
      absl::ToCivilDay(absl::Now(), absl::LocalTimeZone()));
  if (!absl::IsNotFound(encoder.status())) return encoder;
  return Invalid(name,
                 " has no chat template, so it can only continue a text (for "
                 "`sample`, --prompt without --chat); to chat, use its "
                 "instruction-tuned version");
}

}  // namespace

absl::StatusOr<TextModel> TextModel::Open(
    const std::string& name, const std::optional<std::string>& tokenizer) {
  using trainer::ModelParts;
  SW_ASSIGN_OR_RETURN(const Config::Model named, ResolveModelArgument(name));
  SW_ASSIGN_OR_RETURN(const Config::Model located,
                      trainer::LocateModel(named, ModelParts::kAll));
  SW_ASSIGN_OR_RETURN(hf::ModelSource source,
                      trainer::OpenModelSource(located));
  if (!source.weights) {
    return Invalid(located.from,
                   " has no weights; name a folder with safetensors files");
  }
  SW_ASSIGN_OR_RETURN(const trainer::ChosenTokenizer chosen,
                      trainer::ChooseTokenizer(tokenizer, source));
  SW_RETURN_IF_ERROR(chosen.tokenizer.status());
  State state{.source = std::move(source), .tokenizer = *chosen.tokenizer};
  state.encoding.vocab_size = state.source.config.vocab_size();
  state.encoding.tokenizer = state.tokenizer;
  state.encoding.end_token = chosen.end_token;
  state.encoding.chat =
      OpenTemplate(located.from, chosen.files, state.tokenizer);

  // A config's ids are of its own tokenizer, and bytes have none to spare.
  if (!tokenizer && !state.tokenizer.is_bytes()) {
    for (const int64_t id : hf::StopTokens(state.source)) {
      if (id >= 0 && id < state.encoding.vocab_size)
        state.end_tokens.push_back(static_cast<int32_t>(id));
    }
  }
  if (chosen.end_token) state.end_tokens.push_back(*chosen.end_token);
  const hf::Companions& files = state.source.companions;
  if (const auto file = files.find(hf::kGenerationFile); file != files.end())
    state.generation = GenerationConfig::Parse(file->second);
  return TextModel(std::make_shared<const State>(std::move(state)));
}

absl::StatusOr<Generator> TextModel::Compile(
    const GeneratorOptions& options) const {
  const absl::Status fits = state_->source.config.CheckContext(options.context);
  if (!fits.ok()) return Invalid("the context ", fits.message());
  return Generator::Compile(
      [state = state_](int64_t length, nn::Row row) {
        return state->source.config.Build(length, row);
      },
      state_->source.weights, options);
}

absl::StatusOr<Tokens> TextModel::Encode(std::string_view text) const {
  SW_ASSIGN_OR_RETURN(Tokens ids, state_->Encode(text));
  data::OpenText(state_->tokenizer, ids);
  // In training, each text but the first follows the end of another.
  if (const auto end = state_->encoding.end_token; ids.empty() && end)
    ids.push_back(*end);
  if (ids.empty()) {
    return Invalid(
        "the prompt is empty, and the tokenizer has no token to start from");
  }
  SW_RETURN_IF_ERROR(state_->encoding.CheckVocabulary(ids));
  return ids;
}

absl::StatusOr<Tokens> TextModel::EncodeChat(
    std::span<const Message> messages) const {
  SW_RETURN_IF_ERROR(state_->encoding.chat.status());
  chat::Conversation conversation{.messages = chat::Json::array()};
  for (const auto& [role, content] : messages) {
    if (text::FindInvalidUtf8(role + content) != std::string_view::npos)
      return Invalid("the prompt is not valid UTF-8");
    conversation.messages.push_back({{"role", role}, {"content", content}});
  }
  SW_ASSIGN_OR_RETURN(
      const std::string text,
      state_->encoding.chat->Render(std::move(conversation),
                                    /*add_generation_prompt=*/true));
  return state_->Encode(text);
}

Settings TextModel::TextSettings(const GivenSettings& overrides) const {
  return state_->SettingsFor(overrides, Settings().max_new_tokens);
}

absl::StatusOr<Settings> TextModel::ChatSettings(
    const GivenSettings& overrides) const {
  constexpr int64_t kAnswerTokens = 512;
  SW_RETURN_IF_ERROR(state_->encoding.chat.status());
  Settings settings = state_->SettingsFor(overrides, kAnswerTokens);
  for (const int32_t id : state_->encoding.chat->end_of_turn_tokens())
    settings.stop_tokens.push_back(id);
  return settings;
}

std::string TextModel::Decode(std::span<const int32_t> tokens,
                              const Settings& settings,
                              bool begins_text) const {
  TextStream stream = Stream(begins_text);
  std::string text;
  for (const int32_t id : tokens) text += stream.Add(BytesOf(id, settings));
  return text + stream.Finish();
}

TextStream TextModel::Stream(bool begins_text) const {
  return TextStream(begins_text && state_->tokenizer.marks_start());
}

std::string TextModel::BytesOf(int32_t token, const Settings& settings) const {
  if (std::ranges::count(settings.stop_tokens, token) > 0) return "";
  return state_->tokenizer.Decode(token);
}

std::optional<int64_t> TextModel::positions() const {
  return state_->source.config.positions();
}

absl::Status TextModel::CheckFits(const Tokens& prompt) const {
  const absl::Status fits =
      state_->source.config.CheckContext(std::ssize(prompt));
  if (fits.ok()) return absl::OkStatus();
  return Invalid("the prompt's length in tokens ", fits.message());
}

const std::vector<std::string>& TextModel::warnings() const {
  return state_->generation.warnings;
}

}  // namespace shardwright::generate
