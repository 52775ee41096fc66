// Whole steps with fusion, against the same steps without it.

#include <cmath>
#include <set>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/models/gpt2/gpt2.h"
#include "shardwright/nn/layers.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using Weights = Sketch::Weights;

// Enough for three chunks on the CPU, the last of them shorter.
constexpr int64_t kRows = 523;
constexpr int64_t kWidth = 6;
constexpr int64_t kClasses = 11;

Batch Rows(int64_t samples) {
  Integers labels(samples * kRows);
  for (int i = 0; i < std::ssize(labels); ++i) {
    labels[i] = i % 9 == 4 ? -100 : i * 7 % static_cast<int>(kClasses);
  }
  return {{"x", RandomFloats(samples * kRows * kWidth)}, {"labels", labels}};
}

// The ops of a model's training step, as often as each stands in it.
std::multiset<std::string> OpsOf(const nn::Model& model,
                                 const EngineOptions& options) {
  std::multiset<std::string> ops;
  Pipeline pipeline = Pipeline::Default();
  Must(pipeline.InsertAfter(
      "overlap_copies", {"look", [&](Graph& graph, const PassContext& context) {
                           if (context.optimizer == nullptr) return false;
                           ops.clear();
                           for (const Node& node : graph.nodes()) {
                             ops.insert(node.op->name);
                             const auto matmul = AsMatmul(node);
                             if (matmul && !matmul->activation.empty())
                               ops.insert("activated matmul");
                           }
                           return false;
                         }}));
  Must(Engine::Compile(model, options, pipeline));
  return ops;
}

void CheckAgainstUnfused(const nn::Model& model, const Batch& batch,
                         int64_t samples) {
  EngineOptions plain = Sgd(0.5, samples);
  plain.compile.disable = FusionPasses();
  const Outcome expected = Train(model, plain, {batch, batch});
  const double loss =
      Must(Must(Engine::Compile(model, plain)).Evaluate(batch)).loss;
  for (const Layout layout :
       {Layout{1, 0, 1}, Layout{2, 3, 1}, Layout{2, 1, 2}}) {
    CAPTURE(layout.ranks, layout.stage);
    EngineOptions options = Sgd(0.5, samples, layout);
    options.compile.poison = true;
    if (layout.stage == 3) options.recompute = EngineOptions::Recompute::kFull;
    CheckClose(Train(model, options, {batch, batch}), expected);
    CHECK(std::abs(
              Must(Must(Engine::Compile(model, options)).Evaluate(batch)).loss -
              loss) < 1e-5 * loss);
  }
}

// A layer, then a head with a bias. `finish` makes the loss from its logits.
Sketch Classifier(bool by_rows,
                  const std::function<Tensor(Tensor, Tensor)>& finish) {
  return {{kRows, kWidth},
          {{kWidth, kWidth},
           by_rows ? Shape{kClasses, kWidth} : Shape{kWidth, kClasses},
           {kClasses}},
          nn::Init::Normal(0.5),
          [=](Tensor x, const Weights& w, nn::Inputs& inputs) {
            const Tensor states = Gelu(Matmul(x, w[0]));
            return finish(Matmul(states, w[1], {.transpose_b = by_rows}) + w[2],
                          inputs.Labels("labels", {kRows}));
          }};
}

TEST_CASE("a head in chunks gives the gradients of a whole one") {
  const Sketch model =
      Classifier(GENERATE(false, true), [](Tensor logits, Tensor labels) {
        return CrossEntropy(logits, labels) * 0.7;
      });
  CHECK(OpsOf(model, Sgd(0.5, 1)).count("cross_entropy_both") == 3);
  CheckAgainstUnfused(model, Rows(4), 4);
}

TEST_CASE("a head whose gradient needs its loss runs its chunks twice") {
  const Sketch model = Classifier(true, [](Tensor logits, Tensor labels) {
    const Tensor loss = CrossEntropy(logits, labels);
    return loss * (1.0 - Exp(-loss));
  });
  const std::multiset<std::string> ops = OpsOf(model, Sgd(0.5, 1));
  CHECK(ops.count("cross_entropy") == 3);
  CHECK(ops.count("cross_entropy_both") == 3);
  CheckAgainstUnfused(model, Rows(4), 4);
}

TEST_CASE("a cap on the logits stays inside the chunks") {
  const bool runs_twice = GENERATE(false, true);
  const Sketch model = Classifier(true, [=](Tensor logits, Tensor labels) {
    const Tensor loss = CrossEntropy(SoftCap(logits, 0.8), labels);
    return runs_twice ? loss * (1.0 - Exp(-loss)) : loss;
  });
  const std::multiset<std::string> ops = OpsOf(model, Sgd(0.5, 1));
  CHECK(ops.count("cross_entropy_both") == 3);
  CHECK(ops.count("soft_cap_grad") == 3);
  CheckAgainstUnfused(model, Rows(4), 4);
}

TEST_CASE("a head stays whole where its logits are needed") {
  const bool capped = GENERATE(false, true);
  const Sketch model = Classifier(true, [=](Tensor logits, Tensor labels) {
    return CrossEntropy(capped ? SoftCap(logits, 0.8) : logits, labels) +
           (Mean(Square(logits), -1) * 0.01);
  });
  CHECK(!OpsOf(model, Sgd(0.5, 1)).contains("cross_entropy_both"));
  CheckAgainstUnfused(model, Rows(4), 4);
}

TEST_CASE("two heads on one weight are both chunked") {
  // In a product, each head's gradient waits for the other's loss.
  const bool multiplies = GENERATE(false, true);
  const Sketch model(
      {kRows, kWidth}, {{kWidth, kWidth}, {kClasses, kWidth}},
      nn::Init::Normal(0.5),
      [=](Tensor x, const Weights& w, nn::Inputs& inputs) {
        const auto head = [&](Tensor states) {
          return CrossEntropy(Matmul(states, w[1], {.transpose_b = true}),
                              inputs.Labels("labels", {kRows}));
        };
        const Tensor early = Tanh(Matmul(x, w[0]));
        const Tensor first = head(early);
        const Tensor second = head(Silu(Matmul(early, w[0]))) * 0.3;
        return multiplies ? first * second : first + second;
      });
  CHECK(OpsOf(model, Sgd(0.5, 1)).count("cross_entropy_both") == 6);
  CheckAgainstUnfused(model, Rows(4), 4);
}

TEST_CASE("the logits of a large vocabulary never exist whole") {
  nn::LlamaConfig config = TinyLlama();
  config.vocab_size = 50'000;
  constexpr int64_t kLength = 2048;
  const nn::Llama model(config, kLength);
  const int64_t logits = kLength * config.vocab_size * 4;
  EngineOptions options = Sgd(0.5, 1);
  CHECK(Must(Engine::Plan(model, options)).device_bytes < logits / 4);
  options.compile.disable = {"chunk_loss"};
  CHECK(Must(Engine::Plan(model, options)).device_bytes > logits);
}

nn::Gpt2 TinyGpt2() {
  nn::Gpt2Config config;
  config.vocab_size = TinyLlama().vocab_size;
  config.n_positions = kTinyLength;
  config.n_embd = 6;
  config.n_layer = 2;
  config.n_head = 2;
  config.n_inner = 7;
  config.initializer_range = 0.3;
  return {config, kTinyLength};
}

TEST_CASE("any one fusion can be left out") {
  const auto check = [](const nn::Model& model) {
    EngineOptions options = Sgd(0.5, 6, {2, 2, 1});
    const Outcome all = Train(model, options, {TinyBatch(6)});
    for (const std::string& pass : FusionPasses()) {
      CAPTURE(pass);
      options.compile.disable = {pass};
      CheckClose(Train(model, options, {TinyBatch(6)}), all);
    }
    options.compile.disable = {"fold_casts", "remove_dead_code"};
    CheckClose(Train(model, options, {TinyBatch(6)}), all);
  };
  check(nn::Llama(TinyLlama(), kTinyLength));
  check(TinyGpt2());
}

// Broadcasts of each kind, values with several readers, and a long chain.
Sketch Knotted() {
  return {{3, 5},
          {{5}, {3, 1}, {5, 5}, {1}},
          nn::Init::Normal(0.5),
          [](Tensor x, const Weights& w, nn::Inputs& /*inputs*/) {
            const Tensor a = Sigmoid((x + w[0]) * w[1]);
            Tensor b = Matmul(a, w[2]) * a;
            for (int i = 0; i < 12; ++i)
              b = Tanh(b * w[3]) + (a / (2.0 + Abs(b)));
            const Tensor outer =
                Reshape(b, {-1, 3, 1, 5}) * Reshape(a, {-1, 3, 5, 1});
            return Sum(Maximum(Silu(outer), w[0]), -1) - Mean(b, -1, true);
          }};
}

TEST_CASE("no fusion keeps what full recomputation would drop") {
  // A block hands on one product as it is, and one after two activations.
  class Block : public nn::Module {
   public:
    Block(Module* parent, int64_t index, int64_t width)
        : Module(parent, std::to_string(index)),
          a(this, "a", width, width, {.bias = false}),
          b(this, "b", width, width, {.bias = false}) {
      MarkAsBlock();
    }
    nn::Linear a, b;
  };
  class Stack : public nn::Model {
   public:
    explicit Stack(int depth)
        : blocks_(nn::MakeStack<Block>(this, depth, int64_t{8})) {}
    Tensor Loss(nn::Inputs& inputs) const override {
      Tensor x = inputs.Floats("x", {4096, 8});
      Tensor side = x;
      for (const Block& block : blocks_) {
        const Tensor plain = block.a(x);
        x = Tanh(Tanh(Gelu(block.b(x)) * side));
        side = plain;
      }
      return x * side;
    }

   private:
    std::deque<Block> blocks_;
  };
  EngineOptions options = Sgd(0.5, 1);
  options.recompute = EngineOptions::Recompute::kFull;
  // What blocks keep grows with their number, and temporaries do not.
  const auto kept_by_eight = [&] {
    return Must(Engine::Plan(Stack(16), options)).device_bytes -
           Must(Engine::Plan(Stack(8), options)).device_bytes;
  };
  const int64_t fused = kept_by_eight();
  options.compile.disable = FusionPasses();
  CHECK(fused <= kept_by_eight());
}

TEST_CASE("the late fusions change no bit") {
  const DType compute = GENERATE(DType::kF32, DType::kBF16, DType::kF16);
  const auto check = [&](const nn::Model& model, const Batch& batch,
                         std::initializer_list<const char*> fused) {
    EngineOptions options = Sgd(0.01, 6, {2, 3, 1});
    options.optimizer.type = nn::OptimizerType::kAdamW;
    options.precision.compute = compute;
    options.precision.loss_scale.fixed = 16;
    for (const char* op : fused) CHECK(OpsOf(model, options).contains(op));
    CHECK(!OpsOf(model, options).contains("cast_into"));
    const Outcome outcome = Train(model, options, {batch, batch});
    options.compile.disable = {
        "recompute_elementwise", "hoist_elementwise", "fuse_elementwise",
        "fuse_activations",      "fuse_norms",        "fuse_update"};
    CheckSameBits(outcome, Train(model, options, {batch, batch}));
  };
  check(nn::Llama(TinyLlama(), kTinyLength), TinyBatch(6), {"chain"});
  check(TinyGpt2(), TinyBatch(6), {"add_norm", "activated matmul"});
  check(Knotted(), {{"x", RandomFloats(90)}}, {"chain"});
}

TEST_CASE(
    "GPT-2's layers need no copies, and no kernel of their own for an add") {
  const std::multiset<std::string> ops = OpsOf(TinyGpt2(), Sgd(0.5, 1));
  for (const char* op : {"slice", "concat", "transpose", "gelu_tanh"}) {
    CAPTURE(op);
    CHECK(!ops.contains(op));
  }
  CHECK(ops.count("add") == 1);  // Of the two embeddings, before the layers.
}

TEST_CASE(
    "a step's model operations are six for each weight and token, plus "
    "attention's") {
  const nn::LlamaConfig c = TinyLlama();
  const int64_t heads = c.num_attention_heads * c.head_dim;
  const int64_t layer =
      c.hidden_size * ((2 * heads) + (3 * c.intermediate_size) +
                       (2 * c.num_key_value_heads * c.head_dim));
  const int64_t weights =
      (c.num_hidden_layers * layer) + (c.vocab_size * c.hidden_size);
  const auto expected = static_cast<double>(
      3 * 6 * kTinyLength *
      (weights + (c.num_hidden_layers * heads * kTinyLength)));
  EngineOptions options = Sgd(0.5, 4, {1, 0, 2});
  options.recompute = EngineOptions::Recompute::kFull;
  const Outcome outcome =
      Train(nn::Llama(c, kTinyLength), options, {TinyBatch(3)});
  // The embedding counts too, for one operation an element each way.
  const auto embedding =
      static_cast<double>(3 * 2 * kTinyLength * c.hidden_size);
  CHECK(std::abs(outcome.steps[0].flops - expected - embedding) < 1);
}

}  // namespace
}  // namespace shardwright::testing
