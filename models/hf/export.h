#ifndef SHARDWRIGHT_MODELS_HF_EXPORT_H_
#define SHARDWRIGHT_MODELS_HF_EXPORT_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::hf {

struct ExportOptions {
  std::string folder;
  DType type = DType::kF32;
  // More weights than this go into several files, with an index.
  int64_t max_file_bytes = 5'000'000'000;
};

// Writes the model of `source`, with the values that `weights` gives, as a
// Hugging Face folder, holding a few MiB at a time. An older model there is
// replaced only once the new one is whole and on the disk, and other files
// stay. A weight too large for the type is kOutOfRange, and one that is not
// finite is kAborted. A source with an adapter gives a PEFT folder.
absl::Status ExportModel(const ModelSource& source,
                         const io::TensorSource& weights,
                         const ExportOptions& options);

// Returns the files of an export of `source`, other than its weights.
Companions ExportedTextFiles(const ModelSource& source, DType type);

// Writes a PEFT folder of the adapter's tensors and `files`, as ExportModel
// writes a model.
absl::Status ExportAdapter(const Adapter& adapter, const Companions& files,
                           const io::TensorSource& weights,
                           const ExportOptions& options);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_EXPORT_H_
