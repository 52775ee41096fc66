#include "shardwright/engine/unrounded_weights.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/base/warning.h"

namespace shardwright {
namespace {

bool SameBits(float a, float b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

float Rounded(DType dtype, float value) {
  return Widen(dtype, Narrow(dtype, value));
}

}  // namespace

absl::Status UnroundedWeights::Note(const std::string& name, int64_t offset,
                                    std::span<const float> values, DType dtype,
                                    bool are_from_source) {
  Place place = Place::kSpool;
  if (std::ranges::all_of(values, [=](float value) {
        return SameBits(value, Rounded(dtype, value));
      })) {
    place = Place::kStoredCopy;
  } else if (lasting_) {
    std::vector<float> source(are_from_source ? 0 : values.size());
    if (are_from_source || (lasting_(name, offset, source).ok() &&
                            std::ranges::equal(source, values, SameBits)))
      place = Place::kSource;
  }
  const std::scoped_lock lock(mutex_);
  // A split weight has very many pieces, which mostly need no note.
  if (place == Place::kStoredCopy && !pieces_[name].contains(offset))
    return absl::OkStatus();
  Piece& piece = pieces_[name][offset];
  piece.elements = std::ssize(values);
  piece.place = place;
  if (place != Place::kSpool) return absl::OkStatus();
  if (piece.spool_offset)
    return spool_.Overwrite(*piece.spool_offset, std::as_bytes(values));
  piece.spool_offset = spool_.size();
  return spool_.Append(std::as_bytes(values));
}

absl::Status UnroundedWeights::Restore(const std::string& name, int64_t offset,
                                       std::span<float> values,
                                       DType dtype) const {
  const std::scoped_lock lock(mutex_);
  const auto pieces = pieces_.find(name);
  if (pieces == pieces_.end() || values.empty()) return absl::OkStatus();
  const std::map<int64_t, Piece>& all = pieces->second;
  auto from = all.upper_bound(offset);
  if (from != all.begin()) --from;
  for (const auto& [first, piece] : std::ranges::subrange(
           from, all.lower_bound(offset + std::ssize(values)))) {
    const int64_t begin = std::max(first, offset);
    const int64_t end =
        std::min(first + piece.elements, offset + std::ssize(values));
    if (begin >= end || piece.place == Place::kStoredCopy) continue;
    const std::span<float> part = values.subspan(begin - offset, end - begin);
    if (piece.place == Place::kSpool) {
      SW_RETURN_IF_ERROR(
          spool_.Read(piece.spool_offset.value_or(0) +
                          ((begin - first) * SizeOf(DType::kF32)),
                      std::as_writable_bytes(part)));
      continue;
    }
    std::vector<float> source(part.size());
    if (!lasting_(name, begin, source).ok() ||
        !std::ranges::equal(part, source, [=](float stored, float original) {
          return SameBits(stored, Rounded(dtype, original));
        })) {
      // Failing here would lose the trained weights too.
      WarnOnce(absl::StrCat(
          "the source of the frozen weights has changed or gone since they "
          "were loaded, so they are saved as the run computed with them, in ",
          TraitsOf(dtype).config_name));
      continue;
    }
    std::ranges::copy(source, part.begin());
  }
  return absl::OkStatus();
}

}  // namespace shardwright
