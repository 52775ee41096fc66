#include "shardwright/data/sample_set.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>

#include "absl/crc/crc32c.h"
#include "shardwright/base/status.h"
#include "shardwright/data/cache/digest.h"
#include "shardwright/data/stored_records.h"
#include "shardwright/io/json.h"

namespace shardwright::data {
namespace {

bool IsTarget(int32_t label) { return label >= 0; }

Sample CutSequence(const Record& record, Cut cut) {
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
  for (const int64_t place : record.breaks) {
    if (place < std::ssize(sample.tokens)) sample.breaks.push_back(place);
  }
  return sample;
}

// Each side of a pair is cut by itself.
Sample ToSample(const Record& record, Cut cut) {
  if (!record.is_pair()) return CutSequence(record, cut);
  const std::vector<Record> sides = record.Sides();
  Sample pair = CutSequence(sides[0], cut);
  const Sample rejected = CutSequence(sides[1], cut);
  pair.rejected = std::ssize(pair.tokens);
  std::ranges::copy(rejected.tokens, std::back_inserter(pair.tokens));
  std::ranges::copy(rejected.targets, std::back_inserter(pair.targets));
  return pair;
}

// Padding that is cut off is no loss.
bool LosesTargets(const Record& record, Cut cut) {
  const auto loses = [&](std::span<const int32_t> labels) {
    return std::ssize(labels) > cut.length + 1 &&
           std::ranges::any_of(labels.subspan(cut.length + 1), IsTarget);
  };
  const std::span labels(record.labels);
  return loses(labels.first(record.rejected)) ||
         loses(labels.subspan(record.rejected));
}

// Returns the sequence length that a sample needs.
int64_t LengthOf(const Sample& sample) {
  const int64_t split = sample.rejected.value_or(0);
  return std::max(split, std::ssize(sample.tokens) - split);
}

// The index has one of these before the first sample, and one after each.
struct IndexItem {
  int64_t offset = 0;  // In the stored records.
  Counts counts;       // Of the samples so far.
  int64_t crc32c = 0;  // Of the members above.

  int64_t Crc() const {
    return static_cast<uint32_t>(absl::ComputeCrc32c(
        {reinterpret_cast<const char*>(this), offsetof(IndexItem, crc32c)}));
  }
};

// Checkpoints hold this checksum, so it must not change. A token that starts a
// later sequence counts with its bits flipped.
absl::crc32c_t ExtendChecksum(absl::crc32c_t checksum, Sample sample) {
  for (const int64_t place : sample.breaks)
    sample.tokens[place] = ~sample.tokens[place];
  if (sample.rejected)
    sample.targets.push_back(static_cast<int32_t>(*sample.rejected));
  for (const std::span values :
       {std::span(sample.tokens), std::span(sample.targets)}) {
    checksum = absl::ExtendCrc32c(
        checksum,
        {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  return checksum;
}

absl::StatusOr<std::string> StoreIndex(const StoredRecords& records, Cut cut,
                                       const Cache& cache, Entry& index) {
  IndexItem item;
  absl::crc32c_t checksum{0};
  int64_t longest = 0;
  const auto append = [&] {
    item.crc32c = item.Crc();
    return index.Append(std::as_bytes(std::span(&item, 1)));
  };
  SW_RETURN_IF_ERROR(append());
  SW_RETURN_IF_ERROR(records.ForEach([&](const Record& record, int64_t end) {
    constexpr int64_t kSamplesPerBeat = 4096;
    if (cache.heartbeat && item.counts.samples % kSamplesPerBeat == 0) {
      SW_RETURN_IF_ERROR(cache.heartbeat("Counting the samples"));
    }
    Sample sample = ToSample(record, cut);
    item.offset = end;
    item.counts += {.samples = 1,
                    .tokens = std::ssize(sample.tokens),
                    .targets = std::ranges::count_if(sample.targets, IsTarget),
                    .truncated = LosesTargets(record, cut) ? 1 : 0,
                    .idle = sample.tokens.empty() ? 1 : 0};
    longest = std::max(longest, LengthOf(sample));
    checksum = ExtendChecksum(checksum, std::move(sample));
    return append();
  }));
  return io::Json{{"samples", item.counts.samples},
                  {"longest", longest},
                  {"checksum", static_cast<uint32_t>(checksum)}}
      .dump();
}

}  // namespace

Counts& Counts::operator+=(const Counts& other) {
  samples += other.samples;
  tokens += other.tokens;
  targets += other.targets;
  truncated += other.truncated;
  idle += other.idle;
  return *this;
}

struct SampleSet::Store {
  // Returns the item after the first `samples` samples.
  absl::StatusOr<IndexItem> ItemAt(int64_t samples) const {
    IndexItem item;
    SW_RETURN_IF_ERROR(
        index->Read(samples * int64_t{sizeof item},
                    std::as_writable_bytes(std::span(&item, 1))));
    if (item.crc32c != item.Crc()) return index->Damaged();
    return item;
  }

  StoredRecords records;
  Cut cut;
  std::shared_ptr<const Entry> index;
  uint32_t checksum = 0;
  int64_t longest = 0;
};

absl::StatusOr<SampleSet> SampleSet::Open(std::span<const DataFile> files,
                                          const Encoding& encoding, Cut cut,
                                          const Cache& cache) {
  SW_ASSIGN_OR_RETURN(const CacheKey key, KeyOf(files, encoding, cache));
  const auto store = std::make_shared<Store>();
  SW_ASSIGN_OR_RETURN(store->records,
                      StoredRecords::Open(files, encoding, key));
  // Every length that cuts nothing shares one index.
  store->cut = {std::min(cut.length, store->records.longest()), cut.keeps_tail};
  Digest index_key;
  index_key.Add(absl::StrCat(key.name, " ", store->cut.length,
                             cut.keeps_tail ? " with tails" : ""));
  SW_ASSIGN_OR_RETURN(
      store->index, key.cache.Get(index_key.Hex(), [&](Entry& index) {
        return StoreIndex(store->records, store->cut, cache, index);
      }));
  SW_ASSIGN_OR_RETURN(const io::Json summary,
                      io::ParseJson(store->index->summary()));
  store->checksum = summary["checksum"];
  store->longest = summary["longest"];
  SampleSet set;
  set.store_ = store;
  return set.Slice(0, summary["samples"]);
}

const ColumnUsage& SampleSet::usage() const { return store_->records.usage(); }

int64_t SampleSet::longest() const { return store_->longest; }

uint32_t SampleSet::checksum() const { return store_->checksum; }

absl::StatusOr<SampleSet> SampleSet::Slice(int64_t begin, int64_t end) const {
  SW_ASSIGN_OR_RETURN(const IndexItem first, store_->ItemAt(begin_ + begin));
  SW_ASSIGN_OR_RETURN(const IndexItem last, store_->ItemAt(begin_ + end));
  const Counts& before = first.counts;
  const Counts& after = last.counts;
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
  SW_ASSIGN_OR_RETURN(const IndexItem before, store_->ItemAt(begin_ + index));
  SW_ASSIGN_OR_RETURN(const IndexItem after,
                      store_->ItemAt(begin_ + index + 1));
  SW_ASSIGN_OR_RETURN(const Record record,
                      store_->records.Read(before.offset, after.offset));
  return ToSample(record, store_->cut);
}

}  // namespace shardwright::data
