#ifndef SHARDWRIGHT_MODELS_HF_SOURCE_H_
#define SHARDWRIGHT_MODELS_HF_SOURCE_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/models/hf/adapter.h"
#include "shardwright/models/hf/carried.h"
#include "shardwright/models/hf/companions.h"
#include "shardwright/models/hf/config.h"

namespace shardwright::hf {

struct ModelSource;

// A config's `model` section. At least one member must be given.
struct ModelOptions {
  // A Hugging Face folder, or a config.json for fresh weights.
  std::string from;
  std::vector<ConfigField> config;
  // Special tokens for the tokenizer, which the tables get rows for.
  std::vector<std::string> add_tokens;
  // For a config.json whose weights are stored in another form. It sets them in
  // a source whose tables have not grown yet.
  std::function<absl::Status(ModelSource&)> attach_weights;
  // Whether the config.json is a checkpoint's, which has the carried tensors
  // beside it. Any other without weights stands for its text model alone.
  bool is_saved = false;
};

// What a run starts from.
struct ModelSource {
  ModelConfig config;
  // For Engine::Compile. Null where the weights are to be drawn fresh.
  io::TensorSource weights;
  // The type that holds most of the weights; fp32 for fresh ones.
  DType weight_type = DType::kF32;
  // Where config.json lies, if it has that name, and the files beside it.
  std::filesystem::path folder;
  Companions companions;
  // Those of the options. The tokenizer among `companions`, if any, has them.
  std::vector<std::string> add_tokens;
  // With an adapter, `config` describes its base, `weights` gives the
  // parameters of both, and an export is of the adapter alone.
  std::optional<Adapter> adapter;
  // An export of the whole model has these too.
  Carried carried;
};

// Reads the config and the headers of the weight files, and checks that those
// hold exactly the model's parameters. The values are read later, in pieces.
absl::StatusOr<ModelSource> OpenModel(const ModelOptions& options);

// The config that OpenModel gives, without needing weights. It reads a
// tokenizer only for add_tokens, and if a folder lacks it counts a new row for
// each token.
absl::StatusOr<ModelConfig> ReadModelConfig(ModelOptions options);

// The ids that end generation: eos_token_id of generation_config.json, or else
// of the config.
std::vector<int64_t> StopTokens(const ModelSource& source);

// Has the export stop at the token that training ends a text with, as well as
// at those that the model's files name. `replaced` means that those were
// written for another tokenizer, so they go unless they have this one.
void AdoptEndToken(int32_t id, bool replaced, ModelSource& source);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_SOURCE_H_
