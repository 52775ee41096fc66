#include "shardwright/tests/engine/models.h"

#include <cmath>
#include <random>
#include <utility>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

void CheckNear(const Floats& actual, const Floats& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  CHECK(std::sqrt(error) <= tolerance * std::sqrt(size));
}

}  // namespace

Sketch::Sketch(Shape sample, const std::vector<Shape>& shapes, nn::Init init,
               Function loss)
    : sample_(std::move(sample)), loss_(std::move(loss)) {
  for (const Shape& shape : shapes) {
    weights_.emplace_back(this, "w" + std::to_string(weights_.size()), shape,
                          init);
  }
}

Tensor Sketch::Loss(nn::Inputs& inputs) const {
  const Tensor x = inputs.Floats("x", sample_);
  Weights weights;
  for (const nn::Parameter& weight : weights_) weights.push_back(weight.In(x));
  return loss_(x, weights, inputs);
}

nn::LlamaConfig TinyLlama(bool tied) {
  return {.vocab_size = 23,
          .hidden_size = 13,
          .intermediate_size = 19,
          .num_hidden_layers = 2,
          .num_attention_heads = 4,
          .num_key_value_heads = 2,
          .head_dim = 6,
          .initializer_range = 0.2,
          .tie_word_embeddings = tied};
}

Batch TinyBatch(int64_t samples, uint32_t seed) {
  std::mt19937 random(seed);
  const auto token = [&] {
    return static_cast<int32_t>(random() % TinyLlama().vocab_size);
  };
  Integers tokens;
  Integers targets;
  for (int64_t i = 0; i < samples * kTinyLength; ++i) {
    tokens.push_back(token());
    targets.push_back(random() % 4 == 0 ? -100 : token());
  }
  return {{"tokens", tokens}, {"targets", targets}};
}

Floats RandomFloats(int64_t count, uint32_t seed) {
  Floats values(count);
  nn::Init::Normal(1).Draw(seed, "data", 0, values);
  return values;
}

EngineOptions Sgd(double lr, int64_t global_batch, Layout layout) {
  return {
      .batch = {global_batch, layout.micro},
      .optimizer = {.type = nn::OptimizerType::kSgd, .lr = lr, .clip_norm = 0},
      .device = DeviceKind::kCpu,
      .ranks = layout.ranks,
      .threads = 1,
      .sharding = {layout.stage}};
}

std::vector<std::string> FusionPasses() {
  return {"join_attention_heads", "fuse_biases",
          "chunk_loss",           "merge_matmuls",
          "fuse_additions",       "recompute_elementwise",
          "hoist_elementwise",    "fuse_elementwise",
          "fuse_activations",     "fuse_norms",
          "fuse_accumulation",    "fuse_update",
          "flash_attention",      "cudnn_attention",
          "fuse_routing",         "merge_expert_gradients",
          "cutlass_experts",      "fuse_sums",
          "fuse_rotations",       "join_projections"};
}

WeightMap ReadWeights(Engine& engine, const nn::Model& model) {
  WeightMap weights;
  for (const nn::Parameter* parameter : model.parameters()) {
    weights[parameter->name()] = Must(engine.ReadParameter(parameter->name()));
  }
  return weights;
}

Outcome Train(const nn::Model& model, const EngineOptions& options,
              const std::vector<Batch>& batches) {
  Engine engine = Must(Engine::Compile(model, options));
  Outcome outcome{.updates = ReadWeights(engine, model), .plan = engine.plan()};
  for (const Batch& batch : batches) {
    outcome.steps.push_back(Must(engine.Step(batch)));
  }
  outcome.weights = ReadWeights(engine, model);
  for (auto& [name, values] : outcome.updates) {
    const Floats& final = outcome.weights[name];
    for (size_t i = 0; i < values.size(); ++i) values[i] = final[i] - values[i];
  }
  return outcome;
}

void CheckClose(const Outcome& actual, const Outcome& expected,
                double tolerance) {
  REQUIRE(actual.steps.size() == expected.steps.size());
  for (size_t step = 0; step < actual.steps.size(); ++step) {
    CAPTURE(step);
    CheckNear({actual.steps[step].loss}, {expected.steps[step].loss},
              tolerance);
    CheckNear({actual.steps[step].grad_norm}, {expected.steps[step].grad_norm},
              tolerance);
  }
  for (const auto& [name, update] : expected.updates) {
    INFO(name);
    CheckNear(actual.updates.at(name), update, tolerance);
  }
}

void CheckSameBits(const Outcome& actual, const Outcome& expected) {
  CheckClose(actual, expected, 0);
  CHECK(actual.weights == expected.weights);
}

}  // namespace shardwright::testing
