// From a config's `data` section to the settings that data/ reads files with.

#ifndef SHARDWRIGHT_APP_TRAINER_DATA_SETUP_H_
#define SHARDWRIGHT_APP_TRAINER_DATA_SETUP_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/data/datasets.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// Returns the date in the local time zone, as transformers gives it to
// templates.
absl::CivilDay Today();

// A resumed run must go on reading its data in the way that this records.
struct SavedDataFormat {
  data::Version version = data::Version::kLatest;
  std::optional<int64_t> sequence_length;
  // Some chat templates print the date, which stays that of the run's first
  // day.
  absl::CivilDay date = Today();
};

struct DataSetup {
  ChosenTokenizer chosen;
  // The tokenizer's files, with the template that chats are rendered with.
  hf::Companions chat_files;
  data::Encoding encoding;
  data::DataOptions options;
};

// Opens the tokenizer and the chat template, and no data.
absl::StatusOr<DataSetup> SetUpData(const Config& config,
                                    const hf::ModelSource& source,
                                    const SavedDataFormat& saved_format);

// Resolves the `auto` values in `data`, and gives `source` the files with which
// its export tokenizes, chats and stops as it was trained to.
absl::Status AdoptData(DataSetup setup, const data::Datasets& datasets,
                       Config::Data& data, hf::ModelSource& source);

// The length that is given, or the one that `auto` starts from.
int64_t LeastLength(const Config::Data& data, const hf::ModelConfig& model);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_DATA_SETUP_H_
