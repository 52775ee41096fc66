// The manual's C++ that no example has. check_manual.py finds it here.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/shardwright.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::testing {
namespace {

namespace sw = shardwright;

class Classifier : public sw::nn::Model {
 public:
  sw::Tensor Loss(sw::nn::Inputs& inputs) const override {
    const sw::Tensor x = Gelu(hidden_(inputs.Floats("point", {2})));
    return CrossEntropy(out_(x), inputs.Labels("class", {}));
  }

 private:
  sw::nn::Linear hidden_{this, "hidden", 2, 64};
  sw::nn::Linear out_{this, "out", 64, 3};
};

absl::Status StepSaveAndLoad(const std::string& folder) {
  const EngineOptions options{.device = DeviceKind::kCpu};
  const std::vector<float> points = {0, 1, 1, 0};
  const std::vector<int32_t> classes = {2, 0};
  SW_ASSIGN_OR_RETURN(sw::Engine engine,
                      sw::Engine::Compile(Classifier(), options));
  SW_ASSIGN_OR_RETURN(const sw::StepResult result,
                      engine.Step({{"point", points}, {"class", classes}}));
  CHECK(result.targets == 2);
  SW_RETURN_IF_ERROR(SaveCheckpoint(engine, folder));
  SW_RETURN_IF_ERROR(LoadCheckpoint(engine, folder));
  CHECK(engine.counts().steps == 1);
  return absl::OkStatus();
}

TEST_CASE("the README's classifier takes a step, saves and loads") {
  const Scratch folder;
  Must(StepSaveAndLoad(folder / "saved"));
}

TEST_CASE("a module is kept in fp32") {
  class Routed : public nn::Module {
   public:
    Routed() { router_.KeepInFloat32(); }

   private:
    nn::Linear router_{this, "router", 4, 2};
  };
  CHECK(Routed().float32_modules() == std::vector<std::string>{"router"});
}

class Scorer : public sw::nn::InferenceModel {
 public:
  void Predict(sw::nn::Inputs& inputs) const override {
    inputs.Output("score", head_(inputs.Floats("point", {2})));
  }

 private:
  sw::nn::Linear head_{this, "head", 2, 1};
};

absl::Status ScoreTwoPoints() {
  const std::vector<float> points = {0, 1, 1, 0};
  SW_ASSIGN_OR_RETURN(
      sw::Engine engine,
      sw::Engine::Compile(Scorer(), {.device = DeviceKind::kCpu}));
  SW_ASSIGN_OR_RETURN(const sw::Outputs outputs,
                      engine.Predict({{"point", points}}));
  CHECK(outputs.at("score").size() == 2);
  return absl::OkStatus();
}

TEST_CASE("the manual's scorer predicts") { Must(ScoreTwoPoints()); }

nn::LlamaConfig OneLayer() {
  return {.vocab_size = 8,
          .hidden_size = 4,
          .intermediate_size = 4,
          .num_hidden_layers = 1,
          .num_attention_heads = 1,
          .num_key_value_heads = 1,
          .head_dim = 4};
}

class Distillation : public sw::nn::Model {
 public:
  Distillation(const sw::nn::LlamaConfig& config, int64_t length)
      : student_(Adopt("", std::make_unique<sw::nn::Llama>(config, length))),
        teacher_(Adopt("teacher",
                       std::make_unique<sw::nn::Llama>(config, length))) {}

  sw::Tensor Loss(sw::nn::Inputs& inputs) const override {
    const sw::Tensor tokens = inputs.Integers("tokens", {student_.length()});
    return SquaredError(student_.Logits(tokens), teacher_.Logits(tokens));
  }

 private:
  const sw::nn::Llama& student_;
  const sw::nn::Llama& teacher_;
};

TEST_CASE("the manual's objective holds a frozen teacher") {
  Distillation model(OneLayer(), 2);
  Must(model.Freeze("teacher.*"));
  CHECK(Engine::Plan(model, {.device = DeviceKind::kCpu}).ok());
}

absl::Status TuneAdapters(const WeightSource& base, const std::string& folder) {
  const EngineOptions options{.device = DeviceKind::kCpu};
  Classifier model;
  SW_RETURN_IF_ERROR(sw::nn::AddLora(model, {.rank = 4, .targets = "hidden"}));
  const WeightSource weights =
      sw::nn::WithFreshAdapters(model, options.seed, base);
  SW_ASSIGN_OR_RETURN(sw::Engine engine,
                      sw::Engine::Compile(model, options, weights));
  const std::set<std::string> frozen = sw::nn::BaseParameters(model);
  SW_RETURN_IF_ERROR(SaveCheckpoint(engine, folder, {.omitted = frozen}));
  SW_ASSIGN_OR_RETURN(const sw::Checkpoint saved, sw::Checkpoint::Open(folder));
  SW_RETURN_IF_ERROR(saved.LoadInto(engine, frozen));
  CHECK(saved.manifest().parameters.size() == 2);
  CHECK(Must(engine.ReadParameter("out.bias")) == std::vector<float>(3, 2));
  CheckRefused(saved.LoadInto(engine), {"it has no 'hidden.weight'"});
  CheckRefused(
      SaveCheckpoint(engine, folder, {.omitted = {"hidden.lora_A.weight"}}),
      {"which trains"});
  return absl::OkStatus();
}

TEST_CASE("the manual's adapters are saved without their base") {
  const Scratch folder;
  const auto twos = [](std::string_view, int64_t, std::span<float> values) {
    std::ranges::fill(values, 2);
    return absl::OkStatus();
  };
  Must(TuneAdapters(twos, folder / "saved"));
}

TEST_CASE("the manual's groups match a Llama's parameters") {
  const nn::Llama model(OneLayer(), 2);
  EngineOptions options{.device = DeviceKind::kCpu};
  options.optimizer.groups = {
      {.parameters = {"*.embed_tokens.*"}, .weight_decay = 0},
      {.parameters = {"lm_head.*"}, .lr = 1e-3},
  };
  CHECK(Engine::Plan(model, options).ok());
}

absl::StatusOr<std::string> ContinueFirst(
    const std::string& folder, const std::vector<std::string>& texts) {
  SW_ASSIGN_OR_RETURN(const auto model, sw::generate::TextModel::Open(folder));
  SW_ASSIGN_OR_RETURN(sw::generate::Generator generator,
                      model.Compile({.batch = 2, .context = 32}));
  std::vector<sw::generate::Tokens> prompts;
  for (const std::string& text : texts) {
    SW_ASSIGN_OR_RETURN(prompts.emplace_back(), model.Encode(text));
  }
  const auto settings = model.TextSettings({.max_new_tokens = 8});
  SW_ASSIGN_OR_RETURN(const auto added, generator.Generate(prompts, settings));
  return model.Decode(added[0], settings);
}

// The fixture's greedy.json has the tokens that transformers gave.
TEST_CASE("the manual's generator continues a batch of texts") {
  CHECK(Must(ContinueFirst("tests/parity/fixture/gpt2/model",
                           {"1, 2, 3 & 4!", "1"})) == std::string(8, '\n'));
}

}  // namespace
}  // namespace shardwright::testing
