#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/engine/engine.h"
#include "shardwright/engine/generation/scorer.h"
#include "shardwright/nn/objectives.h"

namespace shardwright::generate {
namespace {

class UncachedScorer : public Scorer {
 public:
  UncachedScorer(NetworkFactory build, WeightSource weights,
                 const GeneratorOptions& options)
      : build_(std::move(build)),
        weights_(Lasting(std::move(weights))),
        options_(options) {}

  absl::StatusOr<std::vector<Scores>> Score(
      std::span<const Text> texts) override {
    std::vector<Scores> scores;
    for (const Text& text : texts) {
      SW_RETURN_IF_ERROR(MakeRoom(text.tokens.size()));
      SW_ASSIGN_OR_RETURN(scores.emplace_back(), Run(text.tokens));
    }
    return scores;
  }

  int64_t tokens_read() const override { return tokens_read_; }

 private:
  absl::Status MakeRoom(size_t tokens) {
    constexpr size_t kShortest = 32;
    if (engine_ && std::cmp_less_equal(tokens, length_))
      return absl::OkStatus();
    length_ = std::min(
        options_.context,
        static_cast<int64_t>(std::bit_ceil(std::max(kShortest, tokens))));
    engine_.reset();  // Two engines might not fit in memory at once.
    auto network = build_(length_, nn::Row::kSequence);
    if (network == nullptr) return Invalid("the factory made no network");
    SW_ASSIGN_OR_RETURN(
        Engine engine,
        Engine::Compile(nn::NextTokenLogits(std::move(network)),
                        EngineOptionsOf(options_), weights_, kNoCallSite));
    engine_ = std::make_unique<Engine>(std::move(engine));
    return absl::OkStatus();
  }

  absl::StatusOr<Scores> Run(std::span<const int32_t> tokens) {
    Tokens padded(length_);
    std::ranges::copy(tokens, padded.begin());
    std::vector<float> last(length_);
    last[tokens.size() - 1] = 1;
    Batch batch;
    batch.emplace(nn::LanguageModel::kTokens, std::move(padded));
    batch.emplace(nn::NextTokenLogits::kLast, std::move(last));
    SW_ASSIGN_OR_RETURN(Outputs outputs, engine_->Predict(batch, kNoCallSite));
    tokens_read_ += std::ssize(tokens);
    return std::move(outputs[std::string(nn::NextTokenLogits::kLogits)]);
  }

  NetworkFactory build_;
  WeightSource weights_;
  GeneratorOptions options_;
  int64_t length_ = 0;
  std::unique_ptr<Engine> engine_;
  int64_t tokens_read_ = 0;
};

}  // namespace

std::unique_ptr<Scorer> MakeUncachedScorer(NetworkFactory build,
                                           WeightSource weights,
                                           const GeneratorOptions& options) {
  return std::make_unique<UncachedScorer>(std::move(build), std::move(weights),
                                          options);
}

EngineOptions EngineOptionsOf(const GeneratorOptions& options) {
  EngineOptions engine;
  engine.batch.global = 1;
  engine.precision.compute = options.compute;
  engine.device = options.device;
  engine.ranks = 1;
  engine.threads = options.threads;
  engine.memory.device = options.device_bytes;
  return engine;
}

}  // namespace shardwright::generate
