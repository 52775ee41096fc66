// Opening what model.from names: a Hugging Face folder, a model on the hub, a
// checkpoint, or an adapter.

#ifndef SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_
#define SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_

#include <cstdint>
#include <stop_token>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// How much of a model a command needs.
enum class ModelParts : uint8_t { kConfig, kNoWeights, kAll };

// Returns `model` with a `from` that means the same files on any later day. A
// name on the hub gets its commit, and its parts are downloaded to `snapshot`,
// until `stop` is requested. A run's folder gives way to its model or to its
// newest checkpoint. For an adapter, the base that it names is downloaded.
absl::StatusOr<Config::Model> LocateModel(Config::Model model, ModelParts parts,
                                          const std::stop_token& stop = {});

// Opens what a config's `model` section names. Only kAll gives it `weights`.
// An adapter is merged into them as they are read.
absl::StatusOr<hf::ModelSource> OpenModelSource(
    const Config::Model& model, ModelParts parts = ModelParts::kAll);

// Does the same, but keeps an adapter apart from its base, in `adapter`.
absl::StatusOr<hf::ModelSource> OpenUnmerged(
    const Config::Model& model, ModelParts parts = ModelParts::kAll);

// Whether either of those would find an adapter.
bool NamesAdapter(const Config::Model& model);

// Returns what an adapter records of a base that is located and open.
absl::StatusOr<hf::AdapterBase> DescribeBase(const Config::Model& model,
                                             const hf::ModelSource& source);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_
