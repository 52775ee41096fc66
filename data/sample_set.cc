#include "shardwright/data/sample_set.h"

#include <algorithm>
#include <utility>

#include "absl/crc/crc32c.h"
#include "shardwright/base/status.h"
#include "shardwright/data/json_lines.h"
#include "shardwright/io/spool.h"

namespace shardwright::data {
namespace {

bool IsTarget(int32_t label) { return label >= 0; }

Sample ToSample(const Record& record, Cut cut) {
  const int64_t size = std::min<int64_t>(std::ssize(record.ids), cut.length);
  Sample sample;
  for (int64_t i = 1; i <= size; ++i) {
    sample.targets.push_back(i < std::ssize(record.labels) ? record.labels[i]
                                                           : kMasked);
  }
  if (!cut.keeps_tail || std::ranges::none_of(sample.targets, IsTarget)) {
    while (!sample.targets.empty() && !IsTarget(sample.targets.back()))
      sample.targets.pop_back();
  }
  sample.tokens.assign(record.ids.begin(),
                       record.ids.begin() + std::ssize(sample.targets));
  // In the spool, a token that starts a later sequence has its bits flipped.
  for (const int64_t place : record.breaks) {
    if (place < std::ssize(sample.tokens)) {
      sample.tokens[place] = ~sample.tokens[place];
    }
  }
  return sample;
}

// Padding that is cut off is no loss.
bool LosesTargets(const Record& record, Cut cut) {
  return std::ssize(record.labels) > cut.length + 1 &&
         std::any_of(record.labels.begin() + cut.length + 1,
                     record.labels.end(), IsTarget);
}

}  // namespace

struct SampleSet::Store {
  absl::Status Add(const Record& record, Cut cut) {
    const Sample sample = ToSample(record, cut);
    ++total.samples;
    total.tokens += std::ssize(sample.tokens);
    total.targets += std::ranges::count_if(sample.targets, IsTarget);
    total.truncated += LosesTargets(record, cut) ? 1 : 0;
    total.idle += sample.tokens.empty() ? 1 : 0;
    longest = std::max(longest, std::ssize(sample.tokens));
    has_text |= record.is_text;
    SW_RETURN_IF_ERROR(Append(std::as_bytes(std::span(sample.tokens))));
    SW_RETURN_IF_ERROR(Append(std::as_bytes(std::span(sample.targets))));
    return index.Append(std::as_bytes(std::span(&total, 1)));
  }

  absl::Status Append(std::span<const std::byte> bytes) {
    checksum = absl::ExtendCrc32c(
        checksum, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    return values.Append(bytes);
  }

  // Returns the counts of the first `samples` samples.
  absl::StatusOr<Counts> CountsOf(int64_t samples) const {
    Counts counts;
    if (samples == 0) return counts;
    SW_RETURN_IF_ERROR(
        index.Read((samples - 1) * int64_t{sizeof counts},
                   std::as_writable_bytes(std::span(&counts, 1))));
    return counts;
  }

  io::Spool values;  // Each sample's tokens, and then its targets.
  io::Spool index;   // The Counts up to the end of each sample.
  Counts total;
  absl::crc32c_t checksum{0};
  int64_t longest = 0;
  bool has_text = false;
};

absl::StatusOr<SampleSet> SampleSet::Open(std::span<const DataFile> files,
                                          const Encoding& encoding, Cut cut) {
  auto store = std::make_shared<Store>();
  for (const DataFile& data : files) {
    SW_RETURN_IF_ERROR(ForEachRecord(
        data.file, encoding,
        [&](const Record& record) { return store->Add(record, cut); }));
  }
  SampleSet set;
  set.counts_ = store->total;
  set.store_ = std::move(store);
  return set;
}

bool SampleSet::has_text() const { return store_->has_text; }

int64_t SampleSet::longest() const { return store_->longest; }

uint32_t SampleSet::checksum() const {
  return static_cast<uint32_t>(store_->checksum);
}

absl::StatusOr<SampleSet> SampleSet::Slice(int64_t begin, int64_t end) const {
  SW_ASSIGN_OR_RETURN(const Counts before, store_->CountsOf(begin_ + begin));
  SW_ASSIGN_OR_RETURN(const Counts after, store_->CountsOf(begin_ + end));
  SampleSet slice = *this;
  slice.begin_ += begin;
  slice.counts_ = {
      end - begin, after.tokens - before.tokens, after.targets - before.targets,
      after.truncated - before.truncated, after.idle - before.idle};
  return slice;
}

absl::StatusOr<Sample> SampleSet::Read(int64_t index) const {
  if (index < 0 || index >= counts_.samples) {
    return Internal("cannot read sample ", index, " of ", counts_.samples);
  }
  SW_ASSIGN_OR_RETURN(const Counts before, store_->CountsOf(begin_ + index));
  SW_ASSIGN_OR_RETURN(const Counts after, store_->CountsOf(begin_ + index + 1));
  const int64_t size = after.tokens - before.tokens;
  std::vector<int32_t> values(2 * size);
  SW_RETURN_IF_ERROR(
      store_->values.Read(2 * before.tokens * int64_t{sizeof(int32_t)},
                          std::as_writable_bytes(std::span(values))));
  Sample sample{{values.begin(), values.begin() + size},
                {values.begin() + size, values.end()}};
  for (int64_t i = 0; i < size; ++i) {
    if (sample.tokens[i] >= 0) continue;
    sample.tokens[i] = ~sample.tokens[i];
    sample.breaks.push_back(i);
  }
  return sample;
}

}  // namespace shardwright::data
