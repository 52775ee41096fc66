#include "shardwright/app/trainer/reference_scores.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <variant>
#include <vector>

#include "absl/crc/crc32c.h"
#include "shardwright/base/status.h"
#include "shardwright/data/cache/digest.h"
#include "shardwright/nn/language_model.h"
#include "shardwright/nn/pairs.h"

namespace shardwright::trainer {
namespace {

constexpr int64_t kPairSlots = nn::PairRow::kSlots;

struct ScoreRecord {
  uint64_t key = 0;
  std::array<float, 2> scores = {};
  uint64_t crc32c = 0;  // Of the members above.

  uint64_t Crc() const {
    return static_cast<uint32_t>(absl::ComputeCrc32c(
        {reinterpret_cast<const char*>(this), offsetof(ScoreRecord, crc32c)}));
  }
};

struct KeyedPair {
  uint64_t key = 0;
  // The chosen side's place in the column of scores. The rejected side's is
  // kPairSlots further on.
  int64_t place = 0;
};

std::span<const int32_t> IntegerColumn(const Batch& batch,
                                       std::string_view name) {
  return std::get<std::vector<int32_t>>(batch.at(std::string(name)));
}

std::vector<KeyedPair> KeyPairs(const Batch& batch) {
  const auto slots = IntegerColumn(batch, nn::PairRow::kPairs);
  const auto sides = IntegerColumn(batch, nn::PairRow::kSides);
  const int64_t width = std::ssize(sides) / (std::ssize(slots) / kPairSlots);
  // A side is one run of tokens.
  struct Extent {
    int64_t begin = 0;
    int64_t size = 0;
  };
  std::vector<Extent> extents(2 * slots.size());
  for (int64_t i = 0; i < std::ssize(sides); ++i) {
    if (sides[i] < 0) continue;
    Extent& extent = extents[(i / width * 2 * kPairSlots) + sides[i]];
    if (extent.size++ == 0) extent.begin = i;
  }
  std::vector<KeyedPair> pairs;
  for (int64_t slot = 0; slot < std::ssize(slots); ++slot) {
    if (slots[slot] < 0) continue;
    KeyedPair& pair = pairs.emplace_back();
    pair.place = slot + (slot / kPairSlots * kPairSlots);
    data::Digest digest;
    for (const Extent& side :
         {extents[pair.place], extents[pair.place + kPairSlots]}) {
      for (const std::string_view column :
           {nn::LanguageModel::kTokens, nn::LanguageModel::kTargets}) {
        const auto ids =
            IntegerColumn(batch, column).subspan(side.begin, side.size);
        digest.AddField(
            {reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
      }
    }
    const std::string hex = digest.Hex();
    std::from_chars(hex.data(), hex.data() + (2 * sizeof pair.key), pair.key,
                    /*base=*/16);
  }
  return pairs;
}

}  // namespace

bool ReferenceScores::Covers(const Batch& batch) const {
  return std::ranges::all_of(KeyPairs(batch), [this](const KeyedPair& pair) {
    return scores_.contains(pair.key);
  });
}

absl::Status ReferenceScores::Complete(Batch& batch) const {
  if (!batch.contains(std::string(nn::PairRow::kPairs)))
    return absl::OkStatus();
  std::vector<float> column(2 *
                            IntegerColumn(batch, nn::PairRow::kPairs).size());
  for (const auto [key, place] : KeyPairs(batch)) {
    const auto found = scores_.find(key);
    if (found == scores_.end())
      return Internal("the reference has not scored a pair of this batch");
    column[place] = found->second[0];
    column[place + kPairSlots] = found->second[1];
  }
  batch[std::string(nn::PairRow::kReference)] = std::move(column);
  return absl::OkStatus();
}

std::string ReferenceScores::Add(const Batch& batch,
                                 std::span<const float> log_probabilities) {
  std::string records;
  for (const auto [key, place] : KeyPairs(batch)) {
    ScoreRecord record{
        key, {log_probabilities[place], log_probabilities[place + kPairSlots]}};
    if (!scores_.emplace(key, record.scores).second) continue;
    record.crc32c = record.Crc();
    records.append(reinterpret_cast<const char*>(&record), sizeof record);
  }
  return records;
}

size_t ReferenceScores::Load(std::string_view records) {
  size_t taken = 0;
  for (ScoreRecord record; records.size() - taken >= sizeof record;
       taken += sizeof record) {
    records.copy(reinterpret_cast<char*>(&record), sizeof record, taken);
    if (record.crc32c != record.Crc()) break;
    scores_.emplace(record.key, record.scores);
  }
  return taken;
}

}  // namespace shardwright::trainer
