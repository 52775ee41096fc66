#include "shardwright/app/trainer/checksums.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/checkpoint/manifest.h"

namespace shardwright::trainer {
namespace {

// Checkpoints hold sums over pieces of this size, so it must not change.
constexpr int64_t kPieceValues = 1 << 18;

using PieceChecksum = std::function<absl::StatusOr<uint32_t>(int64_t piece)>;

template <typename T>
uint32_t ChecksumOf(const std::vector<T>& values) {
  return static_cast<uint32_t>(
      absl::ComputeCrc32c({reinterpret_cast<const char*>(values.data()),
                           std::span(values).size_bytes()}));
}

// Each piece's checksum is weighted by its place, so that pieces can be summed
// in any order and yet their order counts.
absl::StatusOr<uint64_t> SumOwnPieces(std::string_view key, int64_t pieces,
                                      const PieceChecksum& checksum,
                                      const Job& job) {
  constexpr int kReaders = 4;
  constexpr std::chrono::seconds kInterval(3);
  std::atomic<int64_t> next = job.process();
  std::atomic<uint64_t> sum = 0;
  const auto read = [&] {
    for (int64_t piece = 0;
         (piece = next.fetch_add(job.processes())) < pieces;) {
      const absl::StatusOr<uint32_t> value = checksum(piece);
      if (!value.ok()) {
        next = pieces;
        return value.status();
      }
      sum += *value * static_cast<uint64_t>((2 * piece) + 1);
    }
    return absl::OkStatus();
  };
  std::vector<std::future<absl::Status>> readers(
      std::min<int64_t>(kReaders, pieces));
  for (auto& reader : readers) reader = std::async(std::launch::async, read);
  for (auto& reader : readers) {
    while (reader.wait_for(kInterval) == std::future_status::timeout) {
      Log(absl::StrCat("Checking ", key, ": ",
                       100 * std::min(next.load(), pieces) / pieces, "%"));
    }
    SW_RETURN_IF_ERROR(WithContext(reader.get(), key));
  }
  return sum.load();
}

absl::StatusOr<std::string> SumPieces(std::string_view key, int64_t pieces,
                                      const PieceChecksum& checksum, Job& job) {
  const std::string purpose = absl::StrCat("checking ", key);
  const absl::StatusOr<uint64_t> mine =
      SumOwnPieces(key, pieces, checksum, job);
  SW_RETURN_IF_ERROR(job.Agree(purpose, mine.status()));
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                      job.Exchange(purpose, absl::StrCat(*mine)));
  uint64_t sum = 0;
  for (const std::string& text : all) {
    if (uint64_t part = 0; absl::SimpleAtoi(text, &part)) sum += part;
  }
  return absl::StrFormat("%016x", sum);
}

// Reads up to `most` elements of each tensor.
absl::StatusOr<std::string> SumStarts(
    const std::vector<io::TensorSpec>& tensors, const io::TensorSource& weights,
    int64_t most) {
  checkpoint::FileRecord sum;
  for (const io::TensorSpec& tensor : tensors) {
    std::vector<float> values(std::min(most, Elements(tensor.shape)));
    SW_RETURN_IF_ERROR(weights(tensor.name, 0, values));
    sum.Add({reinterpret_cast<const char*>(values.data()),
             values.size() * sizeof(float)});
  }
  return absl::StrFormat("weights with fingerprint %08x", sum.crc32c);
}

absl::Status AddWeights(const hf::ModelSource& source, Job& job,
                        Job::Facts& facts) {
  if (!source.weights) return absl::OkStatus();
  const std::vector<io::TensorSpec> tensors = source.config.Tensors();
  std::vector<std::pair<const io::TensorSpec*, int64_t>> pieces;
  for (const io::TensorSpec& tensor : tensors) {
    for (int64_t offset = 0; offset < Elements(tensor.shape);
         offset += kPieceValues) {
      pieces.emplace_back(&tensor, offset);
    }
  }
  const auto checksum = [&](int64_t piece) -> absl::StatusOr<uint32_t> {
    const auto [tensor, offset] = pieces[piece];
    std::vector<float> values(
        std::min(kPieceValues, Elements(tensor->shape) - offset));
    SW_RETURN_IF_ERROR(source.weights(tensor->name, offset, values));
    return ChecksumOf(values);
  };
  SW_ASSIGN_OR_RETURN(
      facts["model.from.checksum"],
      SumPieces("model.from", std::ssize(pieces), checksum, job));
  return absl::OkStatus();
}

absl::Status AddCarried(const hf::Carried& tensors, Job& job,
                        Job::Facts& facts) {
  if (tensors.empty()) return absl::OkStatus();
  const auto checksum = [&](int64_t index) -> absl::StatusOr<uint32_t> {
    checkpoint::FileRecord sum;
    sum.Add(tensors[index].name);
    SW_RETURN_IF_ERROR(tensors[index].AppendTo([&](std::string_view bytes) {
      sum.Add(bytes);
      return absl::OkStatus();
    }));
    return sum.crc32c;
  };
  SW_ASSIGN_OR_RETURN(
      facts["model.from.checksum.carried"],
      SumPieces("model.from", std::ssize(tensors), checksum, job));
  return absl::OkStatus();
}

// The leader remembers the checksum of a long stream, so a later start reads
// none of it.
absl::Status AddStream(std::string_view key, const std::string& fact,
                       const data::TokenStream& stream, Job& job,
                       Job::Facts& facts) {
  const data::Cache cache{data::Cache::DefaultFolder()};
  const std::optional<std::string> memo =
      job.leads() ? stream.MemoKey() : std::nullopt;
  SW_ASSIGN_OR_RETURN(
      facts[fact], job.Broadcast(absl::StrCat("checking ", key),
                                 memo ? cache.Recall(*memo).value_or("") : ""));
  if (!facts[fact].empty()) return absl::OkStatus();
  const auto checksum = [&](int64_t piece) -> absl::StatusOr<uint32_t> {
    const int64_t offset = piece * kPieceValues;
    std::vector<int32_t> tokens(std::min(kPieceValues, stream.size() - offset));
    SW_RETURN_IF_ERROR(stream.Read(offset, tokens));
    return ChecksumOf(tokens);
  };
  SW_ASSIGN_OR_RETURN(
      facts[fact],
      SumPieces(key, CeilDiv(stream.size(), kPieceValues), checksum, job));
  if (memo) cache.Remember(*memo, facts[fact]);
  return absl::OkStatus();
}

// The fingerprint of rows covers all of them already.
absl::Status AddTokens(std::string_view key, const data::Dataset& dataset,
                       Job& job, Job::Facts& facts) {
  const std::vector<data::Source>& sources = dataset.sources();
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].stream() == nullptr) continue;
    const std::string fact =
        absl::StrCat(key, ".checksum", i == 0 ? "" : absl::StrCat(".", i + 1));
    SW_RETURN_IF_ERROR(AddStream(key, fact, *sources[i].stream(), job, facts));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> Fingerprint(const hf::ModelSource& source) {
  constexpr int64_t kSampleSize = 1024;
  if (!source.weights) return "fresh weights";
  return SumStarts(source.config.Tensors(), source.weights, kSampleSize);
}

absl::StatusOr<std::string> Fingerprint(const hf::Adapter& adapter) {
  return SumStarts(adapter.tensors, adapter.weights,
                   std::numeric_limits<int64_t>::max());
}

absl::StatusOr<Job::Facts> ChecksumInputs(const hf::ModelSource& source,
                                          const data::Datasets& datasets,
                                          Job& job) {
  Job::Facts facts;
  SW_RETURN_IF_ERROR(AddTokens("data.train", datasets.train, job, facts));
  if (datasets.validation) {
    SW_RETURN_IF_ERROR(
        AddTokens("data.validation", *datasets.validation, job, facts));
  }
  SW_RETURN_IF_ERROR(AddWeights(source, job, facts));
  SW_RETURN_IF_ERROR(AddCarried(source.carried, job, facts));
  return facts;
}

}  // namespace shardwright::trainer
