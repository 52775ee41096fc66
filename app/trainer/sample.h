#ifndef SHARDWRIGHT_APP_TRAINER_SAMPLE_H_
#define SHARDWRIGHT_APP_TRAINER_SAMPLE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "shardwright/app/generate/generation_config.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/ir/target.h"

namespace shardwright::trainer {

struct SampleRequest {
  // TextModel::Open takes these two.
  std::string model;
  std::optional<std::string> tokenizer;
  // Without a prompt, each line of standard input is a user's turn.
  std::optional<std::string> prompt;
  bool chat = false;  // Whether the prompt is a user's turn.
  std::optional<std::string> system;
  generate::GivenSettings settings;
  std::optional<int64_t> context;
  std::optional<DeviceKind> device;
  std::optional<DType> compute;
  bool cache = true;
  bool as_json = false;
  bool timing = false;
};

// `shardwright sample`. Prints a prompt and its continuation, or the answer to
// each turn, as the tokens come.
absl::Status Sample(const SampleRequest& request);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_SAMPLE_H_
