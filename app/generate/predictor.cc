#include "shardwright/app/generate/predictor.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/nn/language_model.h"
#include "shardwright/nn/objectives.h"

namespace shardwright::generate {

absl::StatusOr<std::vector<float>> Predictor::Logits(
    std::span<const int32_t> tokens) {
  using nn::LanguageModel;
  constexpr size_t kShortest = 32;
  const size_t limit =
      source_.config.positions().value_or(std::numeric_limits<int32_t>::max());
  tokens = tokens.last(std::min(tokens.size(), limit));
  if (!engine_ || std::ssize(tokens) > length_) {
    length_ = static_cast<int64_t>(
        std::min(limit, std::bit_ceil(std::max(kShortest, tokens.size()))));
    engine_.reset();  // Two engines might not fit in memory at once.
    SW_ASSIGN_OR_RETURN(engine_, Compile());
  }

  std::vector<int32_t> padded(length_);
  std::ranges::copy(tokens, padded.begin());
  std::vector<float> last(length_);
  last[tokens.size() - 1] = 1;
  Batch batch;
  batch.emplace(LanguageModel::kTokens, std::move(padded));
  batch.emplace(nn::NextTokenLogits::kLast, std::move(last));
  SW_ASSIGN_OR_RETURN(Outputs outputs, engine_->Predict(batch, kNoCallSite));
  return std::move(outputs[std::string(nn::NextTokenLogits::kLogits)]);
}

absl::StatusOr<Engine> Predictor::Compile() const {
  EngineOptions options;
  options.batch.global = 1;
  options.precision.compute = DType::kF32;
  options.device = device_;
  options.ranks = 1;

  return Engine::Compile(nn::NextTokenLogits(source_.config.Build(length_)),
                         options, source_.weights, kNoCallSite);
}

}  // namespace shardwright::generate
