// Trains a model of its own, on data of its own: a classifier that tells which
// of three spiral arms a point lies on.
//
//   ./bazelw run //examples:spirals -- examples/spirals.yaml [key=value ...]

#include <cmath>
#include <cstdint>
#include <iostream>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "shardwright/shardwright.h"

namespace {

namespace sw = shardwright;

constexpr int kArms = 3;
constexpr int kWidth = 64;

// It says nothing of ranks, precision or memory. The config does.
class Classifier : public sw::nn::Model {
 public:
  sw::Tensor Loss(sw::nn::Inputs& inputs) const override {
    sw::Tensor x = Gelu(in_(inputs.Floats("point", {2})));
    x = x + Gelu(hidden_(norm_(x)));
    const sw::Tensor scores = out_(x);
    inputs.Output("chances", Softmax(scores));
    return CrossEntropy(scores, inputs.Labels("arm", {}));
  }

 private:
  sw::nn::Linear in_{this, "in", 2, kWidth};
  sw::nn::LayerNorm norm_{this, "norm", kWidth};
  sw::nn::Linear hidden_{this, "hidden", kWidth, kWidth};
  sw::nn::Linear out_{this, "out", kWidth, kArms};
};

// A column for each of the model's inputs.
sw::Batch DrawBatch(int64_t samples, std::mt19937_64& random) {
  std::vector<float> points;
  std::vector<int32_t> arms;
  for (int64_t i = 0; i < samples; ++i) {
    const int arm = std::uniform_int_distribution(0, kArms - 1)(random);
    const float radius = std::uniform_real_distribution(0.1F, 1.0F)(random);
    const float turns = radius + (static_cast<float>(arm) / kArms);
    const float angle = 2 * std::numbers::pi_v<float> * turns;
    points.push_back(radius * std::cos(angle));
    points.push_back(radius * std::sin(angle));
    arms.push_back(arm);
  }
  return {{"point", points}, {"arm", arms}};
}

absl::Status Train(const std::string& config,
                   const std::vector<std::string>& overrides) {
  SW_ASSIGN_OR_RETURN(const sw::EngineOptions options,
                      sw::LoadEngineOptions(config, overrides));
  SW_ASSIGN_OR_RETURN(sw::Engine engine,
                      sw::Engine::Compile(Classifier(), options));

  std::mt19937_64 random(options.seed);
  const sw::Batch held_out = DrawBatch(1000, random);
  SW_ASSIGN_OR_RETURN(const sw::Evaluation before, engine.Evaluate(held_out));

  for (int64_t step = 1; step <= options.steps; ++step) {
    SW_ASSIGN_OR_RETURN(const sw::StepResult result,
                        engine.Step(DrawBatch(options.batch.global, random)));
    if (step % 50 == 0) {
      std::cerr << "step " << step << "  loss " << result.loss << '\n';
    }
  }
  SW_RETURN_IF_ERROR(engine.CheckProgress());

  SW_ASSIGN_OR_RETURN(const sw::Evaluation after, engine.Evaluate(held_out));
  std::cout << "Held-out loss: " << before.loss << " -> " << after.loss << '\n';

  // A masked label stands in for one that is not known.
  const sw::Batch point = {{"point", std::vector{-0.5F, 0.0F}},
                           {"arm", std::vector{-1}}};
  SW_ASSIGN_OR_RETURN(const sw::Evaluation guess, engine.Evaluate(point));
  std::cout << "The chance that (-0.5, 0) is on arm 0: "
            << guess.outputs.at("chances")[0] << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: spirals CONFIG [key=value ...]\n";
    return 2;
  }
  const absl::Status status = Train(argv[1], {argv + 2, argv + argc});
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
