// Training with precision.matmul=fp8, on the CPU.

#include "shardwright/tests/parity/fp8.h"

#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/functions.h"
#include "shardwright/models/gpt2/gpt2.h"
#include "shardwright/nn/lora.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/gpu_profiles.h"
#include "shardwright/tests/engine/models.h"
#include "shardwright/tests/engine/slicing.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

using parity::CompareFp8;
using parity::Fp8Errors;
using parity::Fp8Options;

constexpr auto kRecompute = EngineOptions::Recompute::kFull;

void CheckFollowsPyTorch(const EngineOptions& options) {
  const Fp8Errors errors = CompareFp8(options);
  CHECK(errors.gradient < 1e-5);
  // PyTorch took the batch whole. A part of it has scales of its own, with
  // other subnormals, and that can tip one rounding in a later step.
  const bool is_whole = options.batch.micro == options.batch.global;
  CHECK(errors.loss < (is_whole ? 1e-6 : 1e-4));
  CHECK(errors.update < (is_whole ? 1e-5 : 5e-3));
}

TEST_CASE("fp8 follows PyTorch on 1 to 3 ranks at every stage") {
  const int ranks = GENERATE(1, 2, 3);
  const int stage = GENERATE(0, 1, 2, 3);
  // One micro-step, up to 6 of them, and some with rows that only fill them.
  const int64_t micro = GENERATE_COPY(6 / ranks, 1, 4 / ranks);
  CAPTURE(ranks, stage, micro);
  CheckFollowsPyTorch(Fp8Options(ranks, stage, micro));
}

TEST_CASE("fp8 follows PyTorch with recomputation, slices and offloading") {
  const int ranks = GENERATE(1, 3);
  EngineOptions options = Fp8Options(ranks, 3, 2);
  SECTION("recomputation") { options.recompute = kRecompute; }
  SECTION("slices") { options = Sliced(options); }
  SECTION("the optimizer") { options.offload.optimizer = Tier::kHost; }
  SECTION("activations") { options.offload.activations = Tier::kHost; }
  SECTION("everything") {
    options.recompute = kRecompute;
    options.offload = {Tier::kHost, Tier::kHost, Tier::kHost};
  }
  SECTION("a baseline's schedule") {
    options.compile.pipeline = GENERATE("eager", "deepcompile");
  }
  options.compile.poison = true;
  CheckFollowsPyTorch(options);
}

TEST_CASE("bf16 is far from PyTorch's fp8") {
  EngineOptions options = Fp8Options(1, 0, 6);
  options.precision = {.compute = DType::kBF16};
  const Fp8Errors errors = CompareFp8(options);
  CHECK(errors.gradient > 0.05);
  CHECK(errors.update > 0.05);
}

// It takes TinyBatch. Only k_proj and v_proj have a size, 8, that fp8 cannot
// take.
nn::Llama SmallLlama() {
  nn::LlamaConfig config = TinyLlama(/*tied=*/false);
  config.vocab_size = 32;
  config.hidden_size = 16;
  config.intermediate_size = 80;
  config.num_attention_heads = 2;
  config.num_key_value_heads = 1;
  config.head_dim = 8;
  return {config, kTinyLength};
}
constexpr int64_t kFp8Weights = int64_t{2} * 16 * (16 + 16 + (3 * 80));

EngineOptions InFp8(Layout layout = {}) {
  EngineOptions options = Sgd(0.1, 6, layout);
  options.precision.matmul = EngineOptions::Matmul::kFp8;
  return options;
}

EngineOptions InBf16(EngineOptions options) {
  options.precision = {.compute = DType::kBF16};
  return options;
}

// The last graph that is compiled for training.
Graph FinalGraph(const nn::Model& model, const EngineOptions& options) {
  Graph last;
  Pipeline pipeline = Pipeline::Default();
  Must(pipeline.InsertAfter(
      pipeline.passes().back().name,
      {"keep", [&](Graph& graph, const PassContext& context) {
         if (context.optimizer != nullptr) last = graph;
         return absl::StatusOr<bool>(false);
       }}));
  Must(Engine::Compile(model, options, pipeline));
  return last;
}

// The last parts of the paths of the modules that have fp8 matmuls in backward.
std::set<std::string> LayersInFp8(const Graph& graph) {
  std::set<std::string> layers;
  for (const Node& node : graph.nodes()) {
    const std::string& path = node.metadata.module;
    if (node.op->family == OpFamily::kFp8Matmul &&
        node.metadata.phase == Phase::kBackward)
      layers.insert(path.substr(path.rfind('.') + 1));
  }
  return layers;
}

TEST_CASE("the head, odd sizes and modules in fp32 do not run in fp8") {
  CHECK(LayersInFp8(FinalGraph(SmallLlama(), InFp8())) ==
        std::set<std::string>{"q_proj", "o_proj", "gate_proj", "up_proj",
                              "down_proj"});

  struct Mixed : nn::Model {
    Mixed() { exact.KeepInFloat32(); }
    Tensor Loss(nn::Inputs& inputs) const override {
      const Tensor x = inputs.Floats("x", {4, 16});
      return SquaredError(head(exact(hidden(x))), x);
    }
    nn::Linear hidden{this, "hidden", 16, 16};
    nn::Linear exact{this, "exact", 16, 16};
    nn::Linear head{this, "head", 16, 16};
  };
  CHECK(LayersInFp8(FinalGraph(Mixed(), InFp8())) ==
        std::set<std::string>{"hidden"});
}

TEST_CASE("the passes that only save time under fp8 leave every bit alone") {
  const nn::Llama model = SmallLlama();
  const std::vector<Batch> batches = {TinyBatch(6, 1), TinyBatch(5, 2)};
  EngineOptions options = InFp8({.ranks = 3, .stage = GENERATE(1, 3)});
  options.recompute = EngineOptions::Recompute::kNone;
  const Outcome expected = Train(model, options, batches);
  for (const char* pass :
       {"fuse_fp8_casts", "gather_in_fp8", "keep_working_copies",
        "cast_before_gather", "fuse_elementwise", "merge_matmuls"}) {
    CAPTURE(pass);
    options.compile.disable = {pass};
    CheckSameBits(Train(model, options, batches), expected);
  }
  options.compile.disable = {};
  options.recompute = kRecompute;
  CheckSameBits(Train(model, options, batches), expected);
}

TEST_CASE("a weight's scale does not depend on the number of ranks") {
  // Beside the large element the others become subnormal, and their rounding
  // shows whether they were cast with its scale or with their own shard's.
  const Sketch model({16}, {{16, 16}, {16, 16}}, nn::Init::Normal(1),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       return SquaredError(Matmul(Matmul(x, w[0]), w[1]), x);
                     });
  Floats x = RandomFloats(16);
  x.back() = 0;
  Floats weight = RandomFloats(256, 1);
  const auto loss = [&](int ranks, float last) {
    weight.back() = last;
    Engine engine = Must(Engine::Compile(model, InFp8({ranks, 3})));
    Must(engine.WriteParameter("w0", weight));
    return Must(engine.Evaluate({{"x", x}})).loss;
  };
  const double alone = loss(1, 1e5F);
  CHECK(alone != loss(1, 1));
  CHECK(loss(2, 1e5F) == alone);
  CHECK(loss(3, 1e5F) == alone);
}

TEST_CASE("weights are gathered in fp8, and activations are saved in it") {
  const nn::Llama model = SmallLlama();
  EngineOptions options = InFp8({.ranks = 2, .stage = 1, .micro = 1});
  const int64_t scales = int64_t{2} * 10 * 4;  // Ranks, matrices, bytes.
  CHECK(Train(model, options, {TinyBatch(6)}).steps[0].gathered_bytes ==
        Must(Engine::Plan(model, InBf16(options))).gathered_bytes -
            kFp8Weights + scales);

  // Nothing of the MLP's width is saved in 16 bits but gate and up.
  const Graph graph = FinalGraph(model, InFp8({.micro = 6}));
  const std::vector<ValueId> viewed = graph.ViewedValues();
  std::map<DType, std::set<ValueId>> saved;
  for (const Node& node : graph.nodes()) {
    if (node.metadata.phase != Phase::kBackward) continue;
    for (const ValueId input : node.inputs) {
      const TensorType& type = graph.type(viewed[input]);
      if (graph.producer(viewed[input]).metadata.phase == Phase::kForward &&
          type.elements() >= 6 * kTinyLength * 80)
        saved[type.dtype].insert(viewed[input]);
    }
  }
  CHECK(saved[DType::kBF16].size() == 4);
  CHECK(saved[DType::kE4M3].size() == 2);
}

TEST_CASE("the casts compute SwiGLU, and find a weight's scale once a step") {
  EngineOptions options = InFp8({.micro = 2});
  options.recompute = GENERATE(EngineOptions::Recompute::kNone, kRecompute);
  const Graph graph = FinalGraph(SmallLlama(), options);
  const std::vector<ValueId> viewed = graph.ViewedValues();
  std::map<std::string, int> casts;
  int weight_scales = 0;
  for (const Node& node : graph.nodes()) {
    if (node.Is(fp8::kScaleOp) &&
        graph.producer(viewed[node.inputs[0]]).Is(OpCode::kState))
      ++weight_scales;
    if (node.Is(fp8::kCastOp) && node.metadata.section == Section::kLast)
      ++casts[node.attributes.String("producer")];
  }
  CHECK(weight_scales == 10);
  CHECK(casts["swiglu"] == (options.recompute == kRecompute ? 4 : 2));
  CHECK(casts["swiglu_grad"] == 2);
}

// fp8 keeps 3 or 4 bits of each factor, and gradients pass several layers.
void CheckNearBf16(const nn::Model& model, const EngineOptions& options) {
  const Outcome fp8 = Train(model, options, {TinyBatch(6)});
  const Outcome bf16 = Train(model, InBf16(options), {TinyBatch(6)});
  CHECK(std::abs((fp8.steps[0].loss / bf16.steps[0].loss) - 1) < 0.02);
  double error = 0;
  double size = 0;
  for (const auto& [name, update] : bf16.updates) {
    for (size_t i = 0; i < update.size(); ++i) {
      error += std::pow(fp8.updates.at(name)[i] - update[i], 2);
      size += std::pow(update[i], 2);
    }
  }
  CHECK(std::sqrt(error / size) > 0.02);
  CHECK(std::sqrt(error / size) < 0.3);
}

TEST_CASE("GPT-2, with its biases and GELU, trains in fp8") {
  nn::Gpt2Config config;
  config.vocab_size = 23;
  config.n_positions = kTinyLength;
  config.n_embd = 16;
  config.n_inner = 64;
  config.n_layer = config.n_head = 2;
  config.initializer_range = 0.1;
  const nn::Gpt2 model(config, kTinyLength);
  CheckNearBf16(model, InFp8({.ranks = 2, .stage = 3, .micro = 2}));
  CHECK(LayersInFp8(FinalGraph(model, InFp8())) ==
        std::set<std::string>{"c_attn", "c_fc", "c_proj"});
}

TEST_CASE("a frozen or 4-bit base runs in fp8, and its adapters do not") {
  nn::Llama model = SmallLlama();
  Must(nn::AddLora(model, {.rank = 16}));
  EngineOptions options = InFp8({.ranks = 2, .stage = 3, .micro = 2});
  options.quantize =
      GENERATE(EngineOptions::Quantize::kNone, EngineOptions::Quantize::kNf4);
  CheckNearBf16(model, options);
  // Only an adapter has a gradient, which a matmul writes in fp32.
  const Graph graph = FinalGraph(model, options);
  for (const Node& node : graph.nodes()) {
    if (node.op->family == OpFamily::kFp8Matmul)
      CHECK(graph.type(node.outputs[0]).dtype == DType::kBF16);
  }
}

TEST_CASE("under fp16, an overflow survives the cast and skips the step") {
  const nn::Llama model = SmallLlama();
  EngineOptions options = InFp8({.ranks = 2, .stage = 3, .micro = 3});
  options.precision.compute = DType::kF16;
  options.precision.loss_scale.fixed = 256;
  CheckNearBf16(model, options);

  // Only the gradient that enters the fp8 matmul overflows.
  const Sketch steep({16}, {{16, 16}, {16, 16}}, nn::Init::Constant(1e-3),
                     [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                       const Tensor h = Matmul(x, w[0]) * 6e4;
                       return SquaredError(Matmul(h, w[1]), x);
                     });
  const Batch batch = {{"x", Floats(int64_t{6} * 16, 0.01F)}};
  for (const double scale : {1.0, 0x1p21}) {
    options.precision.loss_scale.fixed = scale;
    CHECK(Train(steep, options, {batch}).steps[0].skipped == (scale > 1));
  }
}

TEST_CASE("an fp8 matmul writes a gradient in the type that it travels in") {
  EngineOptions options = InFp8({.ranks = 2, .stage = 3, .micro = 3});
  const Outcome wide = Train(SmallLlama(), options, {TinyBatch(6)});
  options.precision.reduce = DType::kBF16;
  CheckClose(Train(SmallLlama(), options, {TinyBatch(6)}), wide, 0x1p-7);
  const Graph graph = FinalGraph(SmallLlama(), options);
  for (const Node& node : graph.nodes()) {
    if (node.op->family == OpFamily::kFp8Matmul)
      CHECK(graph.type(node.outputs[0]).dtype == DType::kBF16);
  }
}

EngineOptions PlannedFor(const char* card) {
  return {.batch = {.global = 8, .micro = 4},
          .precision = {.matmul = EngineOptions::Matmul::kFp8},
          .ranks = 1,
          .machine = FindGpuProfile(card)};
}

TEST_CASE("a plan shows the fp8 kernel, and prices it below bf16's") {
  const nn::Llama model({.vocab_size = 256,
                         .hidden_size = 4096,
                         .intermediate_size = 8192,
                         .num_hidden_layers = 1,
                         .num_attention_heads = 32,
                         .num_key_value_heads = 32,
                         .head_dim = 128},
                        2048);
  const EngineOptions options = PlannedFor(GENERATE("h100", "rtx4090", "b200"));
  const PlanSummary plan = Must(Engine::Plan(model, options));
  std::map<std::string, std::string> kernels;
  for (const PlanSummary::KernelTime& time : plan.kernels) {
    CHECK(time.tensor_cores);
    kernels[time.op] = time.kernel;
  }
  CHECK(kernels["matmul_fp8"] == "cublaslt_fp8");
  CHECK(kernels["matmul"] == "cublaslt");
  CHECK(plan.step_seconds <
        0.85 * Must(Engine::Plan(model, InBf16(options))).step_seconds);
}

TEST_CASE("fp8 is refused where it cannot apply") {
  CheckRefused(Engine::Plan(SmallLlama(), PlannedFor("a100")).status(),
               {"precision.matmul is fp8", "8.9", "'a100' has 8.0"});
  CheckRefused(
      Engine::Plan(nn::Llama(TinyLlama(), kTinyLength), InFp8()).status(),
      {"no matmul that it applies to", "multiples of 16"});
  EngineOptions options = InFp8();
  options.precision.compute = DType::kF32;
  CheckRefused(Engine::Plan(SmallLlama(), options).status(),
               {"precision.matmul is fp8", "precision.compute=bf16"});

  const Sketch own({16}, {{16}}, nn::Init::Normal(1),
                   [](Tensor x, const Sketch::Weights& w, nn::Inputs&) {
                     Full(x, {DType::kE4M3, {16}}, 1);
                     return x * w[0];
                   });
  CheckRefused(Engine::Plan(own, Sgd(0.1, 2)).status(),
               {"fill", "has no kernel for fp8 tensors"});
}

}  // namespace
}  // namespace shardwright::testing
