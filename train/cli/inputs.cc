#include "shardwright/train/cli/inputs.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/train/checkpoint/manifest.h"
#include "shardwright/train/cli/model_export.h"

namespace shardwright::cli {
namespace {

// A fingerprint reads samples of this many values, so its cost does not grow
// with a corpus or a tensor.
constexpr int64_t kSampleSize = 1024;
constexpr int64_t kTokenSamples = 256;

template <typename T>
void AddTo(checkpoint::FileRecord& sum, const std::vector<T>& values) {
  sum.Add({reinterpret_cast<const char*>(values.data()),
           values.size() * sizeof(T)});
}

absl::StatusOr<std::string> Fingerprint(const data::TokenStream& stream) {
  checkpoint::FileRecord sum;
  const int64_t stride = std::max(kSampleSize, stream.size() / kTokenSamples);
  for (int64_t offset = 0; offset < stream.size(); offset += stride) {
    std::vector<int32_t> tokens(std::min(kSampleSize, stream.size() - offset));
    SW_RETURN_IF_ERROR(stream.Read(offset, tokens));
    AddTo(sum, tokens);
  }
  return absl::StrFormat("%d tokens with fingerprint %08x", stream.size(),
                         sum.crc32c);
}

absl::StatusOr<std::string> Fingerprint(const hf::ModelSource& source) {
  if (!source.weights) return "fresh weights";
  checkpoint::FileRecord sum;
  for (const hf::TensorSpec& tensor : source.config.Tensors()) {
    std::vector<float> values(std::min(kSampleSize, Elements(tensor.shape)));
    SW_RETURN_IF_ERROR(source.weights(tensor.name, 0, values));
    AddTo(sum, values);
  }
  return absl::StrFormat("weights with fingerprint %08x", sum.crc32c);
}

absl::StatusOr<Job::Facts> Describe(const Config& config,
                                    const Inputs& inputs) {
  Job::Facts facts = Settings(config);
  for (const char* key : {"model.config", "data.validation", "memory.disk.path",
                          "compile.dump", "machine", "output.dir"}) {
    facts.erase(key);
  }
  for (const auto& [name, value] : inputs.source.config.Fields()) {
    facts["model.config." + name] = value;
  }
  SW_ASSIGN_OR_RETURN(facts["model.from"], Fingerprint(inputs.source));
  const data::Datasets& datasets = inputs.datasets;
  SW_ASSIGN_OR_RETURN(facts["data.train"],
                      Fingerprint(datasets.train.stream()));
  if (datasets.validation) {
    SW_ASSIGN_OR_RETURN(facts["data.validation"],
                        Fingerprint(datasets.validation->stream()));
  }
  return facts;
}

absl::StatusOr<Inputs> Open(Config& config) {
  SW_ASSIGN_OR_RETURN(hf::ModelSource source,
                      hf::OpenModel({config.model.from, config.model.config}));
  SW_ASSIGN_OR_RETURN(
      data::Datasets datasets,
      data::OpenDatasets(
          {.train = config.data.train,
           .validation = config.data.validation.files,
           .validation_fraction = config.data.validation.fraction,
           .sequence_length = config.data.sequence_length},
          source.config.llama().vocab_size));
  config.data.has_text = datasets.has_text();
  if (config.data.has_text && !config.data.tokenizer) {
    if (source.has_tokenizer) {
      return Invalid(
          "model.from has a tokenizer, the data is text, and tokenizing is not "
          "available in this version; give the data as tokens in llm.c .bin "
          "files, or set data.tokenizer=bytes to train on the text's bytes");
    }
    config.data.tokenizer = Config::Tokenizer::kBytes;
  }
  if (!config.output.export_type) {
    config.output.export_type = ExportOf(source.weight_type);
  }
  Inputs inputs{std::move(source), std::move(datasets)};
  SW_ASSIGN_OR_RETURN(inputs.facts, Describe(config, inputs));
  return inputs;
}

}  // namespace

absl::StatusOr<Inputs> OpenInputs(Config& config) {
  absl::StatusOr<Inputs> inputs = Open(config);
  SW_RETURN_IF_ERROR(Locate(config, inputs.status()));
  return inputs;
}

}  // namespace shardwright::cli
