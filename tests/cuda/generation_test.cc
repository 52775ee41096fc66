// Generation with a KV cache on the GPU.

#include "shardwright/tests/app/generate/checks.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/cuda/warnings.h"

namespace shardwright::cuda {
namespace {

using generate::CheckSameScores;
using generate::CompileFixture;

// They have 16-bit weights, learned positions, experts with windows, a
// recurrent state, shared keys, sinks, and a cap on scores.
TEST_CASE("the GPU generates the tokens of transformers", "[generation]") {
  RequireGpus();
  for (const char* family : {"llama3", "gpt2", "qwen3_moe", "qwen3_5", "gemma4",
                             "gpt_oss", "gemma2"})
    generate::CheckFamily(family, DeviceKind::kCuda, 4);
}

TEST_CASE("the GPU generates in bf16 by default", "[generation]") {
  RequireGpus();
  const generate::Tokens text = generate::SomeTokens(9);
  const auto score = [&](DeviceKind device) {
    generate::Generator generator =
        Must(CompileFixture("gemma3", {.context = 9, .device = device}));
    Must(generator.Score(std::span(text).first(8)));
    return Must(generator.Score(text));
  };
  CheckSameScores(score(DeviceKind::kCuda), score(DeviceKind::kCpu), 0x1p-4);
}

TEST_CASE("weights that the GPU has no room for stay on the host",
          "[generation]") {
  RequireGpus();
  generate::GeneratorOptions options{
      .context = 8, .device = DeviceKind::kCuda, .compute = DType::kF32};
  const auto score = [&] {
    return Must(
        Must(CompileFixture("qwen2", options)).Score(generate::SomeTokens(5)));
  };
  const std::vector<float> expected = score();
  // That holds cuBLASLt's workspace, and only some of the weights.
  options.device_bytes =
      Must(Describe(1)).target.reserved_bytes + (1 << 20) + (12 << 10);
  const Warnings warnings;
  CheckSameScores(score(), expected);
  CHECK(warnings.text().find("copied from the host") != std::string::npos);
}

}  // namespace
}  // namespace shardwright::cuda
