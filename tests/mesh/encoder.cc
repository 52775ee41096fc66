// A model that is no decoder: it reads floats, joins its projections, and mixes
// tokens in ways that only its ops' axis rules describe.

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/engine/engine.h"
#include "shardwright/io/safetensors.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/layers.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/mesh/meshes.h"

namespace shardwright::testing {
namespace {

constexpr int64_t kLength = 13;
constexpr int64_t kFeatures = 6;
constexpr int64_t kWidth = 16;
constexpr int64_t kHeads = 8;
constexpr int64_t kHidden = 24;
constexpr int64_t kSamples = 7;

class Encoder : public nn::Model {
 public:
  Tensor Loss(nn::Inputs& inputs) const override {
    Tensor x = embed_(inputs.Floats("features", {kLength, kFeatures}));
    x = x + places_.In(x);
    const Tensor qkv =
        Reshape(qkv_(norm_(x)), {x.dim(0), kLength, 3 * kHeads, -1});
    const auto part = [&](int64_t i) {
      return Slice(qkv, 2, i * kHeads, kHeads);
    };
    x = x + out_(Reshape(Attention(part(0), part(1), part(2)), x.shape()));
    x = x + Transpose(Tanh(mixer_(Transpose(x, {0, 2, 1}))), {0, 2, 1});
    const Tensor both = up_(x - Mean(x, 1, /*keep_axis=*/true));
    x = x + down_(Silu(Slice(both, 2, 0, kHidden)) *
                  Slice(both, 2, kHidden, kHidden));
    return CrossEntropy(head_(x), inputs.Labels("labels", {kLength}));
  }

 private:
  nn::Linear embed_{this, "embed", kFeatures, kWidth};
  nn::Parameter places_{this, "places", {kLength, kWidth}, nn::Init::Normal(1)};
  nn::LayerNorm norm_{this, "norm", kWidth};
  nn::Linear qkv_{this, "qkv", kWidth, 3 * kWidth};
  nn::Linear out_{this, "out", kWidth, kWidth};
  nn::Linear mixer_{this, "mixer", kLength, kLength};
  nn::Linear up_{this, "up", kWidth, 2 * kHidden};
  nn::Linear down_{this, "down", kHidden, kWidth};
  nn::Linear head_{this, "head", kWidth, 8};
};

std::vector<float> ReadRun(const io::StoredTensor& tensor, int64_t run,
                           int64_t count) {
  std::vector<float> values(count);
  Must(tensor.Read(run * count, values));
  return values;
}

double Distance(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(double{a[i]} - b[i], 2);
  return std::sqrt(sum);
}

}  // namespace

void CheckEncoder(const parity::Layout& layout) {
  CAPTURE(ToString(Mesh{layout.ranks, layout.degrees}), layout.stage,
          layout.micro);
  const io::StoredTensors stored = Must(
      io::OpenSafetensors("tests/parity/fixture/mesh_encoder.safetensors"));
  EngineOptions options = parity::OptionsOf(layout);
  options.batch.global = kSamples;
  options.optimizer = {
      .type = nn::OptimizerType::kSgd, .lr = 0.05, .clip_norm = 0};
  const Encoder model;
  Engine engine = Must(Engine::Compile(
      model, options,
      [&](std::string_view name, int64_t offset, std::span<float> to) {
        return stored.at("first/" + std::string(name)).Read(offset, to);
      }));
  for (int64_t step = 0; step < 5; ++step) {
    const std::vector<float> labels =
        ReadRun(stored.at("labels"), step, kSamples * kLength);
    const StepResult result = Must(engine.Step(
        {{"features",
          ReadRun(stored.at("features"), step, kSamples * kLength * kFeatures)},
         {"labels", std::vector<int32_t>(labels.begin(), labels.end())}}));
    const std::vector<float> theirs = ReadRun(stored.at("steps"), step, 2);
    CHECK(std::abs((result.loss / theirs[0]) - 1) <= 1e-4);
    CHECK(std::abs((result.grad_norm / theirs[1]) - 1) <= 1e-4);
    CHECK(result.axis_bytes == engine.plan().axis_bytes);
  }
  for (const nn::Parameter* parameter : model.parameters()) {
    INFO("the update of " << parameter->name());
    const std::vector<float> ours =
        Must(engine.ReadParameter(parameter->name()));
    const auto theirs = [&](const std::string& when) {
      return ReadRun(stored.at(when + parameter->name()), 0, std::ssize(ours));
    };
    CHECK(Distance(ours, theirs("last/")) <=
          1e-3 * Distance(theirs("first/"), theirs("last/")));
  }
}

}  // namespace shardwright::testing
