// A program that links the library and knows little of jobs. processes_test
// runs it under mpiexec, and as one process with the ranks that it is given.
//
// Usage: program RANKS|auto|own-mpi [wider|unbucketed|eager]

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/comm/mpi/api.h"
#include "shardwright/engine/engine.h"
#include "shardwright/ir/functions.h"
#include "shardwright/models/llama/llama.h"
#include "shardwright/passes/pipeline.h"

namespace shardwright {
namespace {

// Its table takes several pieces to reduce, and to read.
const nn::LlamaConfig kConfig = {.vocab_size = 50021,
                                 .hidden_size = 22,
                                 .intermediate_size = 7,
                                 .num_hidden_layers = 1,
                                 .num_attention_heads = 1,
                                 .num_key_value_heads = 1,
                                 .head_dim = 4};

// It gives each sample's tokens back, whichever rank had them.
class Echo : public nn::Llama {
 public:
  using Llama::Llama;

  Tensor Loss(nn::Inputs& inputs) const override {
    inputs.Output("tokens", Cast(inputs.Integers(kTokens, {2}), DType::kF32));
    return Llama::Loss(inputs);
  }
};

size_t Hash(const std::vector<float>& values) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()),
       values.size() * sizeof(float)});
}

// Prints a line that depends on every bit, in each process.
absl::Status Run(std::optional<int> ranks, std::string_view change) {
  nn::LlamaConfig config = kConfig;
  if (change == "wider") ++config.intermediate_size;
  const Echo model(config, 2);
  const Batch batch = {
      {"tokens", std::vector<int32_t>{1, 50020, 3, 25000, 5, 6, 40000, 8}},
      {"targets", std::vector<int32_t>{9, 8, 7, 50000, 5, 4, 3, 2}}};
  EngineOptions options{.batch = {4, 1},
                        .precision = {DType::kBF16},
                        .device = DeviceKind::kCpu,
                        .ranks = ranks,
                        .threads = 1,
                        .sharding = {.stage = 3},
                        .keep_gradients = true};
  if (change == "unbucketed") options.sharding.gather_bucket = 0;
  SW_ASSIGN_OR_RETURN(Engine engine,
                      Engine::Compile(model, options,
                                      change == "eager" ? *FindPipeline("eager")
                                                        : Pipeline::Default()));
  SW_RETURN_IF_ERROR(engine.Step(batch).status());
  SW_RETURN_IF_ERROR(engine.SetPipeline(*FindPipeline("eager")));
  SW_RETURN_IF_ERROR(engine.WriteParameter(
      "model.norm.weight", std::vector<float>(config.hidden_size, 2)));
  Timeline timeline;
  SW_RETURN_IF_ERROR(engine.Step(batch, timeline).status());
  SW_ASSIGN_OR_RETURN(const Evaluation evaluation, engine.Evaluate(batch));
  size_t hash = Hash({static_cast<float>(evaluation.loss)});
  hash += Hash(evaluation.outputs.at("tokens"));
  for (const nn::Parameter* parameter : model.parameters()) {
    SW_ASSIGN_OR_RETURN(const std::vector<float> values,
                        engine.ReadParameter(parameter->name()));
    SW_ASSIGN_OR_RETURN(const std::vector<float> gradient,
                        engine.ReadGradient(parameter->name()));
    hash = (((hash * 31) + Hash(values)) * 31) + Hash(gradient);
  }
  // Only rank 0 has the first element.
  const absl::Status written = engine.WriteState(
      [](std::string_view, std::string_view, int64_t offset, std::span<float>) {
        return offset == 0 ? Internal("unreadable") : absl::OkStatus();
      },
      {});
  std::fputs(absl::StrCat(hash, " ", written.message(), "\n").c_str(), stdout);
  return absl::OkStatus();
}

}  // namespace
}  // namespace shardwright

int main(int argc, char** argv) {
  using shardwright::mpi::Mpi;
  const std::string mode = argc > 1 ? argv[1] : "auto";
  const Mpi* mpi = mode == "own-mpi" ? *Mpi::Get<Mpi>() : nullptr;
  int threading = 0;
  if (mpi != nullptr) {
    mpi->MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threading);
  }
  std::optional<int> ranks;
  if (mpi == nullptr && mode != "auto") ranks = std::stoi(mode);
  const absl::Status status = shardwright::Run(ranks, argc > 2 ? argv[2] : "");
  std::fputs(std::string(status.message()).c_str(), stderr);
  if (mpi != nullptr) mpi->MPI_Finalize();
  return status.ok() ? 0 : 1;
}
