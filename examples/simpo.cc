// A preference objective of one's own: SimPO (Meng et al., 2024), which needs
// no reference. A small Llama learns to prefer counting up to counting down.

#include <cstdint>
#include <iostream>
#include <memory>
#include <random>
#include <vector>

#include "shardwright/shardwright.h"

namespace sw = shardwright;

namespace {

constexpr int32_t kDigits = 10;
constexpr int64_t kLength = 32;

class SimPo : public sw::nn::PreferenceModel {
 public:
  using PreferenceModel::PreferenceModel;

 protected:
  // A side's reward is its mean log-probability for a token.
  sw::Tensor PairLoss(const Pairs& pairs,
                      sw::nn::Inputs& inputs) const override {
    const Sides& sums = pairs.log_probabilities;
    const sw::Tensor margin =
        kBeta * ((sums.chosen / pairs.lengths.chosen) -
                 (sums.rejected / pairs.lengths.rejected));
    inputs.Metric("margin", margin * pairs.present);
    return sw::nn::LogisticLoss(margin - kWantedMargin);
  }

 private:
  static constexpr double kBeta = 2;
  static constexpr double kWantedMargin = 1;
};

// The prompt is the digit `first`, and the answer counts on from it.
sw::nn::Pair::Side Count(int32_t first, int32_t stride, int32_t size) {
  sw::nn::Pair::Side side;
  for (int32_t digit = first; std::ssize(side.tokens) < size;) {
    side.tokens.push_back(digit);
    digit = (digit + stride + kDigits) % kDigits;
    side.targets.push_back(digit);
  }
  return side;
}

absl::StatusOr<sw::Batch> DrawPairs(int64_t count, std::mt19937& random) {
  const auto below = [&](int32_t limit) {
    return static_cast<int32_t>(random() % limit);
  };
  std::vector<sw::nn::Pair> pairs(count);
  for (sw::nn::Pair& pair : pairs) {
    const int32_t first = below(kDigits);
    pair = {.chosen = Count(first, 1, 1 + below(8)),
            .rejected = Count(first, -1, 1 + below(8))};
  }
  return sw::nn::PackPairs(pairs, kLength);
}

absl::Status Run() {
  const sw::nn::LlamaConfig config = {.vocab_size = kDigits,
                                      .hidden_size = 16,
                                      .intermediate_size = 32,
                                      .num_hidden_layers = 1,
                                      .num_attention_heads = 2,
                                      .num_key_value_heads = 2,
                                      .head_dim = 8};
  const SimPo model(
      std::make_unique<sw::nn::Llama>(config, kLength, sw::nn::Row::kPacked));
  sw::EngineOptions options;
  options.batch.global = 16;
  options.optimizer.lr = 1e-2;
  SW_ASSIGN_OR_RETURN(sw::Engine engine, sw::Engine::Compile(model, options));

  std::mt19937 random(1);
  for (int step = 1; step <= 60; ++step) {
    SW_ASSIGN_OR_RETURN(const sw::Batch batch,
                        DrawPairs(options.batch.global, random));
    SW_ASSIGN_OR_RETURN(const sw::StepResult result, engine.Step(batch));
    if (step % 20 != 0) continue;
    std::cerr << "step " << step << "  loss " << result.loss << "  margin "
              << result.metrics.at("margin") << '\n';
  }
  SW_ASSIGN_OR_RETURN(const sw::Batch held_out, DrawPairs(64, random));
  SW_ASSIGN_OR_RETURN(const sw::Evaluation scores, engine.Evaluate(held_out));
  std::cout << "Held-out loss: " << scores.loss << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
