#include "shardwright/data/source.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

absl::StatusOr<Source> SliceSource(Source source, int64_t begin, int64_t end) {
  if (const TokenStream* stream = source.stream()) {
    source.content = stream->Slice(begin, end);
  } else {
    SW_ASSIGN_OR_RETURN(source.content, source.rows()->Slice(begin, end));
  }
  SW_RETURN_IF_ERROR(source.Check());
  return source;
}

}  // namespace

absl::Status Source::Check() const {
  if (length < 1)
    return Invalid("data.sequence_length must be at least 1, not ", length);
  if (stream() != nullptr) {
    if (stream()->size() > length) return absl::OkStatus();
    return Invalid(stream()->size(),
                   " tokens are too few for one sample, which takes one more "
                   "than data.sequence_length (",
                   length, "); give it more data or a shorter length");
  }
  const Counts& counts = rows()->counts();
  if (counts.samples == 0) return Invalid("there is no sample");
  if (counts.targets > 0) return absl::OkStatus();
  const std::string none = absl::StrCat("none of the ", counts.samples,
                                        " samples has an unmasked target");
  if (counts.truncated > 0)
    return Invalid(none, " within data.sequence_length (", length,
                   "); raise that");
  return Invalid(
      none,
      rows()->usage().has_chats
          ? "; that is a turn of the assistant, unless data.train_on is all"
          : "; that is a token after the first, outside the prompt, whose "
            "label is not -100");
}

Counts Source::counts() const {
  if (rows() != nullptr) return rows()->counts();
  const int64_t samples = (stream()->size() - 1) / length;
  return {samples, stream()->size(), samples * length};
}

absl::StatusOr<Sample> Source::Read(int64_t index) const {
  if (rows() != nullptr) return rows()->Read(index);
  std::vector<int32_t> window(length + 1);
  SW_RETURN_IF_ERROR(stream()->Read(index * length, window));
  return Sample{{window.begin(), window.end() - 1},
                {window.begin() + 1, window.end()}};
}

absl::StatusOr<std::string> Source::Fingerprint() const {
  if (rows() != nullptr) {
    return absl::StrFormat("%d samples with fingerprint %08x", counts().samples,
                           rows()->checksum());
  }
  constexpr int64_t kPieces = 256;
  constexpr int64_t kPieceSize = 1024;
  const int64_t size = stream()->size();
  absl::crc32c_t sum{0};
  const int64_t stride = std::max(kPieceSize, size / kPieces);
  for (int64_t offset = 0; offset < size; offset += stride) {
    std::vector<int32_t> tokens(std::min(kPieceSize, size - offset));
    SW_RETURN_IF_ERROR(stream()->Read(offset, tokens));
    sum = absl::ExtendCrc32c(sum, {reinterpret_cast<const char*>(tokens.data()),
                                   std::span(tokens).size_bytes()});
  }
  return absl::StrFormat("%d tokens with fingerprint %08x", size,
                         static_cast<uint32_t>(sum));
}

absl::StatusOr<std::pair<Source, Source>> Source::Split(double fraction) const {
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1) {
    return Invalid("data.validation: a fraction must be between 0 and 1, not ",
                   fraction);
  }
  const int64_t size =
      stream() != nullptr ? stream()->size() : counts().samples;
  const int64_t held =
      std::max<int64_t>(1, std::llround(fraction * static_cast<double>(size)));
  const int64_t split = std::max<int64_t>(0, size - held);
  const std::string part = absl::StrCat(
      fraction, " of ", size, stream() != nullptr ? " tokens" : " samples");
  absl::StatusOr<Source> first = SliceSource(*this, 0, split);
  SW_RETURN_IF_ERROR(
      WithContext(first.status(), "data.train, after holding out " + part));
  absl::StatusOr<Source> last = SliceSource(*this, split, size);
  SW_RETURN_IF_ERROR(WithContext(last.status(), "data.validation, as " + part));
  last->weight.reset();
  return std::pair(*std::move(first), *std::move(last));
}

}  // namespace shardwright::data
