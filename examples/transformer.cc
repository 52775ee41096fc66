// A transformer written from layers, with a training loop of its own. It learns
// to reverse strings of digits.
//
//   ./bazelw run //examples:transformer

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "shardwright/shardwright.h"

namespace {

namespace sw = shardwright;

constexpr int kDigits = 10;
constexpr int kLength = 8;
constexpr int kHeads = 2;

class Layer : public sw::nn::Module {
 public:
  Layer(Module* parent, int64_t index, int64_t width)
      : Module(parent, "layers." + std::to_string(index)), width_(width) {
    MarkAsBlock();  // Its weights are gathered, and released, together.
  }

  // [samples, length, width] -> the same
  sw::Tensor operator()(sw::Tensor x) const {
    const Scope scope = Enter(x);
    const sw::Tensor qkv = Reshape(qkv_(attention_norm_(x)),
                                   {-1, kLength, 3 * kHeads, width_ / kHeads});
    const auto part = [&](int64_t i) {
      return Slice(qkv, 2, i * kHeads, kHeads);
    };
    x = x + out_(Reshape(Attention(part(0), part(1), part(2)), x.shape()));
    return x + down_(Gelu(up_(mlp_norm_(x))));
  }

 private:
  int64_t width_;
  sw::nn::LayerNorm attention_norm_{this, "attention_norm", width_};
  sw::nn::Linear qkv_{this, "qkv", width_, 3 * width_};
  sw::nn::Linear out_{this, "out", width_, width_};
  sw::nn::LayerNorm mlp_norm_{this, "mlp_norm", width_};
  sw::nn::Linear up_{this, "up", width_, 4 * width_};
  sw::nn::Linear down_{this, "down", 4 * width_, width_};
};

class Transformer : public sw::nn::Model {
 public:
  sw::Tensor Loss(sw::nn::Inputs& inputs) const override {
    const sw::Tensor digits = inputs.Integers("digits", {kLength});
    sw::Tensor x = digit_(digits) + place_(Iota(digits, digits.shape(), 1));
    for (const Layer& layer : layers_) x = layer(x);
    return CrossEntropy(head_(x), inputs.Labels("reversed", {kLength}));
  }

 private:
  static constexpr int64_t kWidth = 32;

  sw::nn::Embedding digit_{this, "digit", kDigits, kWidth};
  sw::nn::Embedding place_{this, "place", kLength, kWidth};
  std::deque<Layer> layers_ = sw::nn::MakeStack<Layer>(this, 2, kWidth);
  sw::nn::Linear head_{this, "head", kWidth, kDigits};
};

sw::Batch DrawBatch(int64_t samples, std::mt19937& random) {
  std::vector<int32_t> digits(samples * kLength);
  for (int32_t& digit : digits)
    digit = static_cast<int32_t>(random() % kDigits);
  std::vector<int32_t> reversed = digits;
  for (auto row = reversed.begin(); row != reversed.end(); row += kLength) {
    std::reverse(row, row + kLength);
  }
  return {{"digits", digits}, {"reversed", reversed}};
}

absl::Status Run() {
  sw::EngineOptions options;
  options.batch.global = 32;
  options.optimizer.lr = 1e-2;
  options.ranks = 2;
  options.keep_gradients = true;
  SW_ASSIGN_OR_RETURN(sw::Engine engine,
                      sw::Engine::Compile(Transformer(), options));

  std::mt19937 random(1);
  for (int step = 1; step <= 200; ++step) {
    if (step == 150) SW_RETURN_IF_ERROR(engine.SetRate(1e-3));
    SW_ASSIGN_OR_RETURN(const sw::StepResult result,
                        engine.Step(DrawBatch(32, random)));
    if (step % 50 != 0) continue;
    SW_ASSIGN_OR_RETURN(const std::vector<float> gradient,
                        engine.ReadGradient("head.bias"));
    std::cerr << "step " << step << "  loss " << result.loss
              << "  head.bias[0] has the gradient " << gradient[0] << '\n';
  }
  SW_RETURN_IF_ERROR(SaveCheckpoint(engine, "runs/transformer"));

  // The checkpoint loads in any other layout.
  options.ranks = 1;
  SW_ASSIGN_OR_RETURN(engine, sw::Engine::Compile(Transformer(), options));
  SW_RETURN_IF_ERROR(LoadCheckpoint(engine, "runs/transformer"));
  SW_ASSIGN_OR_RETURN(const sw::Evaluation held_out,
                      engine.Evaluate(DrawBatch(256, random)));
  std::cout << "Held-out loss: " << held_out.loss << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
