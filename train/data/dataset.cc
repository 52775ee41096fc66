#include "shardwright/train/data/dataset.h"

#include <cmath>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/nn/llama.h"

namespace shardwright::data {
namespace {

constexpr std::string_view kTrain = "data.train";
constexpr std::string_view kValidation = "data.validation";

template <typename T>
absl::StatusOr<T> In(std::string_view context, absl::StatusOr<T> result) {
  if (!result.ok()) return WithContext(result.status(), context);
  return result;
}

absl::StatusOr<Dataset> Open(std::string_view key,
                             std::span<const std::string> patterns,
                             int64_t sequence_length, int64_t vocab_size) {
  SW_ASSIGN_OR_RETURN(TokenStream stream,
                      In(key, TokenStream::Open(patterns, vocab_size)));
  return In(absl::StrCat(key, ": ", absl::StrJoin(patterns, ", ")),
            Dataset::Create(std::move(stream), sequence_length));
}

absl::StatusOr<Datasets> HoldOut(const TokenStream& all, double fraction,
                                 int64_t sequence_length) {
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1) {
    return Invalid(kValidation, ": a fraction must be between 0 and 1, not ",
                   fraction);
  }
  const int64_t split =
      all.size() - std::llround(fraction * static_cast<double>(all.size()));
  const std::string part =
      absl::StrCat(fraction, " of ", all.size(), " tokens");
  SW_ASSIGN_OR_RETURN(
      Dataset train, In(absl::StrCat(kTrain, ", after holding out ", part),
                        Dataset::Create(all.Slice(0, split), sequence_length)));
  SW_ASSIGN_OR_RETURN(
      Dataset validation,
      In(absl::StrCat(kValidation, ", as ", part),
         Dataset::Create(all.Slice(split, all.size()), sequence_length)));
  return Datasets{std::move(train), std::move(validation)};
}

}  // namespace

absl::StatusOr<Dataset> Dataset::Create(TokenStream stream,
                                        int64_t sequence_length) {
  if (sequence_length < 1) {
    return Invalid("data.sequence_length must be at least 1, not ",
                   sequence_length);
  }
  if (stream.size() <= sequence_length) {
    return Invalid(stream.size(),
                   " tokens are too few for one sample, which takes one more "
                   "than data.sequence_length (",
                   sequence_length, "); give it more data or a shorter length");
  }
  return Dataset(std::move(stream), sequence_length);
}

absl::StatusOr<Batch> Dataset::Read(std::span<const int64_t> indices) const {
  std::vector<int32_t> window(sequence_length_ + 1);
  std::vector<int32_t> tokens;
  std::vector<int32_t> targets;
  for (const int64_t index : indices) {
    SW_RETURN_IF_ERROR(stream_.Read(index * sequence_length_, window));
    tokens.insert(tokens.end(), window.begin(), window.end() - 1);
    targets.insert(targets.end(), window.begin() + 1, window.end());
  }
  Batch batch;
  batch.emplace(nn::Llama::kTokens, std::move(tokens));
  batch.emplace(nn::Llama::kTargets, std::move(targets));
  return batch;
}

bool Datasets::has_text() const {
  return train.stream().has_text() ||
         (validation && validation->stream().has_text());
}

absl::StatusOr<Datasets> OpenDatasets(const DataOptions& options,
                                      int64_t vocab_size) {
  if (options.validation_fraction && !options.validation.empty()) {
    return Invalid(kValidation, ": give files or a fraction, not both");
  }
  SW_ASSIGN_OR_RETURN(Dataset train, Open(kTrain, options.train,
                                          options.sequence_length, vocab_size));
  if (options.validation_fraction) {
    return HoldOut(train.stream(), *options.validation_fraction,
                   options.sequence_length);
  }
  Datasets datasets = {std::move(train)};
  if (!options.validation.empty()) {
    SW_ASSIGN_OR_RETURN(datasets.validation,
                        Open(kValidation, options.validation,
                             options.sequence_length, vocab_size));
  }
  return datasets;
}

}  // namespace shardwright::data
