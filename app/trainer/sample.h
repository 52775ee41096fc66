#ifndef SHARDWRIGHT_APP_TRAINER_SAMPLE_H_
#define SHARDWRIGHT_APP_TRAINER_SAMPLE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "shardwright/app/generate/choice.h"
#include "shardwright/ir/target.h"

namespace shardwright::trainer {

// Paths are absolute.
struct SampleRequest {
  std::string folder;
  std::string prompt;
  std::optional<std::string> tokenizer;  // ChooseTokenizer takes this name.
  int64_t tokens = 0;
  generate::Choice choice;
  std::optional<DeviceKind> device;
  bool as_json = false;
};

// `shardwright sample`. Prints the prompt, and then its continuation as that
// comes, until a token that ends a text or `tokens` of them.
absl::Status Sample(const SampleRequest& request);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_SAMPLE_H_
