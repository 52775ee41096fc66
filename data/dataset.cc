#include "shardwright/data/dataset.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/nn/language_model.h"

namespace shardwright::data {
namespace {

constexpr std::string_view kTrain = "data.train";
constexpr std::string_view kValidation = "data.validation";

template <typename T>
absl::StatusOr<T> In(std::string_view context, absl::StatusOr<T> result) {
  if (!result.ok() && !absl::IsCancelled(result.status()))
    return WithContext(result.status(), context);
  return result;
}

absl::StatusOr<Dataset> Open(std::string_view key,
                             std::span<const std::string> patterns,
                             std::span<const DataFile> files,
                             const DataOptions& options,
                             const Encoding& encoding) {
  const std::string whole =
      absl::StrCat(key, ": ", absl::StrJoin(patterns, ", "));
  const auto has_lines = [](const DataFile& data) {
    return data.format == Format::kRows;
  };
  const auto lines = std::ranges::find_if(files, has_lines);
  if (lines == files.end()) {
    SW_ASSIGN_OR_RETURN(TokenStream stream,
                        In(key, TokenStream::Open(files, encoding)));
    return In(whole, Dataset::Create(std::move(stream), options.cut.length));
  }
  if (const auto other = std::ranges::find_if_not(files, has_lines);
      other != files.end()) {
    return Invalid(key, ": ", lines->file.path(), " holds samples and ",
                   other->file.path(),
                   " a stream of tokens; name files of one kind");
  }
  const Cut cut{std::max(options.cut.length, options.max_length),
                options.cut.keeps_tail};
  SW_ASSIGN_OR_RETURN(SampleSet set,
                      In(key, SampleSet::Open(files, encoding, cut)));
  constexpr int64_t kTile = 64;
  const int64_t length = set.counts().targets == 0
                             ? cut.length
                             : std::clamp(RoundUp(set.longest(), kTile),
                                          options.cut.length, cut.length);
  return In(whole, Dataset::Create(std::move(set), length));
}

// Takes out of `train` what a glob matched of `validation`.
void HoldOut(std::span<const DataFile> validation, std::vector<DataFile>& train,
             std::vector<std::string>& held_out,
             std::vector<std::string>& shared) {
  std::erase_if(train, [&](const DataFile& data) {
    const bool validates =
        std::ranges::any_of(validation, [&](const DataFile& other) {
          return other.file.IsSameFile(data.file);
        });
    if (validates)
      (data.is_named ? shared : held_out).push_back(data.file.path());
    return validates && !data.is_named;
  });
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

absl::StatusOr<Dataset> Dataset::Create(SampleSet set,
                                        int64_t sequence_length) {
  const Counts& counts = set.counts();
  if (counts.samples == 0) return Invalid("there is no sample");
  if (counts.targets > 0) return Dataset(std::move(set), sequence_length);
  return Invalid(
      "none of the ", counts.samples, " samples has an unmasked target",
      counts.truncated > 0 ? absl::StrCat(" within data.sequence_length (",
                                          sequence_length, "); raise that")
                           : "; that is a token after the first, outside the "
                             "prompt, whose label is not -100");
}

Counts Dataset::counts() const {
  if (const auto* set = std::get_if<SampleSet>(&source_)) return set->counts();
  const int64_t tokens = std::get<TokenStream>(source_).size();
  const int64_t samples = (tokens - 1) / sequence_length_;
  return {samples, tokens, samples * sequence_length_};
}

absl::StatusOr<Dataset> Dataset::WithLength(int64_t length) const {
  return std::visit([&](const auto& source) { return Create(source, length); },
                    source_);
}

bool Dataset::has_text() const {
  return std::visit([](const auto& source) { return source.has_text(); },
                    source_);
}

bool Dataset::ends_texts() const {
  return stream() == nullptr ? has_text() : stream()->ends_texts();
}

absl::StatusOr<std::vector<int64_t>> Dataset::TypicalRows(
    const Sampler& sampler) const {
  constexpr int64_t kSteps = 16;
  std::vector<int64_t> rows;
  if (std::holds_alternative<TokenStream>(source_)) return rows;
  const int64_t count = std::min(kSteps, sampler.StepsPerEpoch());
  bool shorter = false;
  for (int64_t i = 0; i < count; ++i) {
    const std::vector<int64_t> indices =
        sampler.Step(i * sampler.StepsPerEpoch() / count);
    SW_ASSIGN_OR_RETURN(const Batch batch, Read(indices));
    rows.push_back(
        std::ssize(std::get<std::vector<int32_t>>(batch.begin()->second)) /
        sequence_length_);
    shorter |= rows.back() < std::ssize(indices);
  }
  if (!shorter) rows.clear();
  return rows;
}

absl::StatusOr<Sample> Dataset::ReadSample(int64_t index) const {
  if (const auto* set = std::get_if<SampleSet>(&source_))
    return set->Read(index);
  std::vector<int32_t> window(sequence_length_ + 1);
  SW_RETURN_IF_ERROR(
      std::get<TokenStream>(source_).Read(index * sequence_length_, window));
  return Sample{{window.begin(), window.end() - 1},
                {window.begin() + 1, window.end()}};
}

absl::StatusOr<Batch> Dataset::Read(std::span<const int64_t> indices) const {
  std::vector<Sample> samples;
  for (const int64_t index : indices) {
    SW_ASSIGN_OR_RETURN(samples.emplace_back(), ReadSample(index));
  }
  Batch batch = Pack(samples, sequence_length_);
  if (!packs_) batch.erase(std::string(nn::LanguageModel::kPositions));
  return batch;
}

absl::StatusOr<std::string> Dataset::Fingerprint() const {
  if (const auto* set = std::get_if<SampleSet>(&source_)) {
    return absl::StrFormat("%d samples with fingerprint %08x", samples(),
                           set->checksum());
  }
  constexpr int64_t kPieces = 256;
  constexpr int64_t kPieceSize = 1024;
  const auto& stream = std::get<TokenStream>(source_);
  absl::crc32c_t sum{0};
  const int64_t stride = std::max(kPieceSize, stream.size() / kPieces);
  for (int64_t offset = 0; offset < stream.size(); offset += stride) {
    std::vector<int32_t> tokens(std::min(kPieceSize, stream.size() - offset));
    SW_RETURN_IF_ERROR(stream.Read(offset, tokens));
    sum = absl::ExtendCrc32c(sum, {reinterpret_cast<const char*>(tokens.data()),
                                   std::span(tokens).size_bytes()});
  }
  return absl::StrFormat("%d tokens with fingerprint %08x", stream.size(),
                         static_cast<uint32_t>(sum));
}

absl::StatusOr<Dataset> Dataset::Slice(int64_t begin, int64_t end) const {
  if (const auto* stream = std::get_if<TokenStream>(&source_)) {
    return Create(stream->Slice(begin, end), sequence_length_);
  }
  SW_ASSIGN_OR_RETURN(SampleSet set,
                      std::get<SampleSet>(source_).Slice(begin, end));
  return Create(std::move(set), sequence_length_);
}

absl::StatusOr<std::pair<Dataset, Dataset>> Dataset::Split(
    double fraction) const {
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1) {
    return Invalid(kValidation, ": a fraction must be between 0 and 1, not ",
                   fraction);
  }
  const bool is_stream = std::holds_alternative<TokenStream>(source_);
  const int64_t size = is_stream ? counts().tokens : samples();
  const int64_t split =
      size -
      std::max<int64_t>(1, std::llround(fraction * static_cast<double>(size)));
  const std::string part =
      absl::StrCat(fraction, " of ", size, is_stream ? " tokens" : " samples");
  SW_ASSIGN_OR_RETURN(
      Dataset first,
      In(absl::StrCat(kTrain, ", after holding out ", part), Slice(0, split)));
  SW_ASSIGN_OR_RETURN(Dataset last, In(absl::StrCat(kValidation, ", as ", part),
                                       Slice(split, size)));
  return std::pair(std::move(first), std::move(last));
}

bool Datasets::has_text() const {
  return train.has_text() || (validation && validation->has_text());
}

bool Datasets::ends_texts() const {
  return train.ends_texts() || (validation && validation->ends_texts());
}

absl::StatusOr<Datasets> OpenDatasets(const DataOptions& options,
                                      const Encoding& encoding) {
  if (options.validation_fraction && !options.validation.empty()) {
    return Invalid(kValidation, ": give files or a fraction, not both");
  }
  SW_ASSIGN_OR_RETURN(
      std::vector<DataFile> train_files,
      In(kTrain, FindFiles(options.train, encoding.version, options.outputs)));
  std::vector<DataFile> validation_files;
  if (!options.validation.empty()) {
    SW_ASSIGN_OR_RETURN(
        validation_files,
        In(kValidation,
           FindFiles(options.validation, encoding.version, options.outputs)));
  }
  std::vector<std::string> held_out;
  std::vector<std::string> shared;
  if (encoding.version != Version::k1) {
    HoldOut(validation_files, train_files, held_out, shared);
  }
  if (train_files.empty()) {
    return Invalid(kTrain, ": every file that it matches is in ", kValidation,
                   "; name other files there, or a fraction");
  }
  SW_ASSIGN_OR_RETURN(Dataset train, Open(kTrain, options.train, train_files,
                                          options, encoding));
  if (options.validation_fraction) {
    SW_ASSIGN_OR_RETURN(auto parts, train.Split(*options.validation_fraction));
    return Datasets{std::move(parts.first), std::move(parts.second)};
  }
  if (options.validation.empty()) return Datasets{std::move(train)};
  SW_ASSIGN_OR_RETURN(Dataset validation,
                      Open(kValidation, options.validation, validation_files,
                           options, encoding));
  const int64_t length =
      std::max(train.sequence_length(), validation.sequence_length());
  SW_ASSIGN_OR_RETURN(train, In(kTrain, train.WithLength(length)));
  SW_ASSIGN_OR_RETURN(validation,
                      In(kValidation, validation.WithLength(length)));
  if (train.packs()) validation.set_packs();
  if (validation.packs()) train.set_packs();
  return Datasets{std::move(train), std::move(validation), std::move(held_out),
                  std::move(shared)};
}

absl::StatusOr<Dataset> OpenForEvaluation(const DataOptions& options,
                                          const Encoding& encoding) {
  if (!options.validation.empty()) {
    SW_ASSIGN_OR_RETURN(
        const std::vector<DataFile> files,
        In(kValidation,
           FindFiles(options.validation, encoding.version, options.outputs)));
    return Open(kValidation, options.validation, files, options, encoding);
  }
  SW_ASSIGN_OR_RETURN(const Datasets datasets, OpenDatasets(options, encoding));
  return datasets.validation.value_or(datasets.train);
}

}  // namespace shardwright::data
