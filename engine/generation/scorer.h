#ifndef SHARDWRIGHT_ENGINE_GENERATION_SCORER_H_
#define SHARDWRIGHT_ENGINE_GENERATION_SCORER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/generation/options.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/weight_source.h"

namespace shardwright::generate {

// Scores the token that follows each of several texts, on one rank.
class Scorer {
 public:
  // A text has 1 to `context` tokens. Its `row` is below `batch`, and is no
  // other text's in the same call.
  struct Text {
    int64_t row = 0;
    std::span<const int32_t> tokens;
  };
  using Scores = std::vector<float>;  // One for each token of the vocabulary.

  virtual ~Scorer() = default;

  virtual absl::StatusOr<std::vector<Scores>> Score(
      std::span<const Text> texts) = 0;

  // How many tokens have gone through the network so far.
  virtual int64_t tokens_read() const = 0;
};

// Makes a scorer with a cache, which is compiled once. Each row remembers its
// latest text, and reads the next only from where the two differ. A network
// with recurrent ops cannot go back, and reads the whole of a text that does
// not continue the latest. The network must pass CheckCacheable.
absl::StatusOr<std::unique_ptr<Scorer>> MakeCachedScorer(
    const NetworkFactory& build, const WeightSource& weights,
    const GeneratorOptions& options);

// Makes a scorer that runs each whole text, in a program that is compiled again
// whenever the longest text has doubled. It keeps its arguments.
std::unique_ptr<Scorer> MakeUncachedScorer(NetworkFactory build,
                                           WeightSource weights,
                                           const GeneratorOptions& options);

// The options of an engine of one rank that runs where `options` say.
EngineOptions EngineOptionsOf(const GeneratorOptions& options);

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_ENGINE_GENERATION_SCORER_H_
