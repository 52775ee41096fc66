#ifndef SHARDWRIGHT_APP_GENERATE_PREDICTOR_H_
#define SHARDWRIGHT_APP_GENERATE_PREDICTOR_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/engine.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::generate {

// Scores the token that follows a text, in fp32 on one rank. It is for a look
// at a model, not for serving: each call runs the whole text, in a program that
// is compiled again whenever the text has doubled.
class Predictor {
 public:
  // `source` must outlive it.
  Predictor(const hf::ModelSource& source, std::optional<DeviceKind> device)
      : source_(source), device_(device) {}

  // The text must have at least one token. If it has more than the model has
  // positions, the model sees the last ones.
  absl::StatusOr<std::vector<float>> Logits(std::span<const int32_t> tokens);

 private:
  absl::StatusOr<Engine> Compile() const;

  const hf::ModelSource& source_;
  std::optional<DeviceKind> device_;
  int64_t length_ = 0;
  std::optional<Engine> engine_;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_GENERATE_PREDICTOR_H_
