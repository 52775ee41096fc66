// Small models to train in tests, and ways to compare their runs.

#ifndef SHARDWRIGHT_TESTS_ENGINE_MODELS_H_
#define SHARDWRIGHT_TESTS_ENGINE_MODELS_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "shardwright/engine/engine.h"
#include "shardwright/models/llama/llama.h"

namespace shardwright::testing {

using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;
using WeightMap = std::map<std::string, Floats>;

// A model written in place. Its parameters are "w0", "w1" and so on.
class Sketch : public nn::Model {
 public:
  using Weights = std::vector<Tensor>;
  // `x` is the float column "x".
  using Function =
      std::function<Tensor(Tensor x, const Weights& w, nn::Inputs&)>;

  Sketch(Shape sample, const std::vector<Shape>& shapes, nn::Init init,
         Function loss);

  Tensor Loss(nn::Inputs& inputs) const override;

 private:
  Shape sample_;
  std::deque<nn::Parameter> weights_;
  Function loss_;
};

// Sizes that no number of ranks divides, and weights large enough to matter.
nn::LlamaConfig TinyLlama(bool tied = true);
inline constexpr int64_t kTinyLength = 5;
// Random tokens, with some targets masked.
Batch TinyBatch(int64_t samples, uint32_t seed = 0);

Floats RandomFloats(int64_t count, uint32_t seed = 0);

struct Layout {
  int ranks = 1;
  int stage = 0;
  int64_t micro = 1;
};

// Plain SGD on the CPU with no clipping, so that an update shows the gradient.
EngineOptions Sgd(double lr, int64_t global_batch, Layout layout = {});

// The passes that fuse, by name.
std::vector<std::string> FusionPasses();

WeightMap ReadWeights(Engine& engine, const nn::Model& model);

struct Outcome {
  std::vector<StepResult> steps;
  WeightMap weights;
  WeightMap updates;  // Final less initial.
  PlanSummary plan;
};

// A step on each batch.
Outcome Train(const nn::Model& model, const EngineOptions& options,
              const std::vector<Batch>& batches);

// Each step's loss and norm, and each tensor's update (L2), relatively.
void CheckClose(const Outcome& actual, const Outcome& expected,
                double tolerance = 1e-5);
void CheckSameBits(const Outcome& actual, const Outcome& expected);

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_ENGINE_MODELS_H_
