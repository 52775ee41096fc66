#include "shardwright/app/trainer/data_setup.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/tokenizing_progress.h"
#include "shardwright/base/status.h"
#include "shardwright/data/encoding/columns.h"
#include "shardwright/platform/host.h"

namespace shardwright::trainer {
namespace {

chat::TrainOn TargetsOf(Config::TrainOn train_on) {
  if (train_on == Config::TrainOn::kAll) return chat::TrainOn::kAll;
  return train_on == Config::TrainOn::kLast ? chat::TrainOn::kLast
                                            : chat::TrainOn::kAssistant;
}

absl::StatusOr<chat::Encoder> OpenChatEncoder(const DataSetup& setup,
                                              const std::string& origin,
                                              absl::CivilDay date) {
  SW_RETURN_IF_ERROR(setup.chosen.tokenizer.status());
  absl::StatusOr<chat::Encoder> encoder = chat::Encoder::Create(
      setup.chat_files, origin, *setup.chosen.tokenizer, date);
  if (!absl::IsNotFound(encoder.status())) return encoder;
  return Invalid(
      "this is a chat, and the model has no chat template; set "
      "data.chat_template to a Jinja file, or to "
      "the folder of a model that has one, such as this model's "
      "instruction-tuned version");
}

data::DataOptions DataOptionsOf(const Config& config,
                                const hf::ModelConfig& model,
                                const SavedDataFormat& saved_format) {
  const Config::Data& data = config.data;
  const std::optional<int64_t> length = data.sequence_length
                                            ? data.sequence_length
                                            : saved_format.sequence_length;
  data::DataOptions options{
      .validation = data.validation.files,
      .validation_fraction = data.validation.fraction,
      .cut = {length.value_or(LeastLength(data, model)), model.counts_tokens()},
      .outputs = OutputsOf(config.output.dir),
      .cache = {data::Cache::DefaultFolder(), TokenizingProgress()}};
  for (const Config::DataSource& entry : data.train) {
    options.train.push_back(entry.files);
    options.columns.push_back(entry.columns);
    if (entry.weight) options.weights.push_back(*entry.weight);
  }
  if (!length) {
    // One stray sample must not make every row enormous.
    constexpr int64_t kLongest = 8192;
    options.max_length =
        std::min(kLongest, model.positions().value_or(kLongest));
  }
  return options;
}

}  // namespace

int64_t LeastLength(const Config::Data& data, const hf::ModelConfig& model) {
  return data.sequence_length.value_or(
      std::min(data.length(), model.positions().value_or(data.length())));
}

absl::CivilDay Today() {
  return absl::ToCivilDay(absl::Now(), absl::LocalTimeZone());
}

absl::StatusOr<DataSetup> SetUpData(const Config& config,
                                    const hf::ModelSource& source,
                                    const SavedDataFormat& saved_format) {
  const Config::Data& data = config.data;
  SW_RETURN_IF_ERROR(data::CheckColumnNames(data.columns));
  for (const Config::DataSource& entry : data.train) {
    SW_RETURN_IF_ERROR(
        WithContext(data::CheckColumnNames(entry.columns), "data.train"));
  }
  absl::StatusOr<ChosenTokenizer> chosen =
      ChooseTokenizer(data.tokenizer, source, saved_format.version);
  SW_RETURN_IF_ERROR(WithContext(chosen.status(), "data.tokenizer"));
  DataSetup setup{*std::move(chosen)};
  setup.chat_files = setup.chosen.files;
  if (data.chat_template) {
    SW_RETURN_IF_ERROR(WithContext(
        chat::ReplaceTemplate(*data.chat_template, setup.chat_files),
        "data.chat_template"));
  }
  setup.encoding = {
      .vocab_size = source.config.vocab_size(),
      .tokenizer = setup.chosen.tokenizer,
      .end_token = data.append_eos.value_or(true) ? setup.chosen.end_token
                                                  : std::nullopt,
      .progress = TokenizingProgress(),
      .version = saved_format.version,
      .columns = data.columns,
      .chat = OpenChatEncoder(setup, data.chat_template.value_or(source.folder),
                              saved_format.date),
      .train_on = TargetsOf(data.train_on),
      .date = absl::FormatCivilTime(saved_format.date),
      .threads = ReadHostLimits().cores};
  if (config.objective.type)
    setup.encoding.pairs = config.objective.type == Config::ObjectiveType::kDpo;
  setup.options = DataOptionsOf(config, source.config, saved_format);
  return setup;
}

absl::Status AdoptData(DataSetup setup, const data::Datasets& datasets,
                       Config::Data& data, hf::ModelSource& source) {
  ChosenTokenizer& chosen = setup.chosen;
  data.sequence_length = datasets.train.sequence_length();
  data.has_text = datasets.has_text;
  data.ends_texts = datasets.ends_texts;
  data.has_rows = datasets.has_rows;
  data.has_chats = datasets.usage.has_chats;
  if (data.has_text) data.tokenizer = chosen.name;
  // Ready tokens came from the model's tokenizer as the user's tools read it,
  // so then its files stay as they are.
  if (data.has_text || chosen.replaces) {
    source.companions =
        std::move(data.has_chats ? setup.chat_files : chosen.files);
  }
  if (const std::optional<int32_t> id = chosen.end_token;
      id && *id < source.config.vocab_size()) {
    hf::AdoptEndToken(*id, chosen.replaces, source);
  }
  if (data.has_chats) {
    for (const int32_t id : setup.encoding.chat->end_of_turn_tokens()) {
      if (id < source.config.vocab_size())
        hf::AdoptEndToken(id, /*replaced=*/false, source);
    }
  }
  if (!data.ends_texts) return absl::OkStatus();
  if (data.append_eos == true && !chosen.end_token) {
    return Invalid("data.append_eos: the tokenizer (", chosen.name,
                   ") has no token that ends a text");
  }
  data.append_eos = setup.encoding.end_token.has_value();
  return absl::OkStatus();
}

}  // namespace shardwright::trainer
