#include "shardwright/engine/feed.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/rounding.h"

namespace shardwright {
namespace {

std::span<const std::byte> BytesOf(const Column& column) {
  return std::visit(
      [](const auto& values) { return std::as_bytes(std::span(values)); },
      column);
}

absl::Status CheckIndices(const ColumnSpec& spec,
                          const std::vector<int32_t>& values) {
  const int64_t width = std::ssize(spec.positions);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const ColumnSpec::Position& position = spec.positions[i % width];
    const int32_t value = values[i];
    if (position.limit &&
        (value < 0 ? !position.allows_negative : value >= *position.limit)) {
      return Invalid("has ", value, " at position ", i % width, " of sample ",
                     i / width, ", and the model takes 0 to ",
                     *position.limit - 1,
                     value < 0 && !spec.input.labels
                         ? "; only Inputs::Labels can be masked"
                         : "");
    }
  }
  return absl::OkStatus();
}

int64_t CountTargets(const ColumnSpec& spec,
                     const std::vector<int32_t>& labels) {
  int64_t targets = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] >= 0)
      targets += spec.positions[i % spec.positions.size()].targets;
  }
  return targets;
}

// Returns the column's number of samples.
absl::StatusOr<int64_t> CheckColumn(const ColumnSpec& spec,
                                    const Column& column) {
  const TensorType& sample = spec.input.sample;
  const auto* integers = std::get_if<std::vector<int32_t>>(&column);
  if (IsFloat(sample.dtype) != (integers == nullptr)) {
    return Invalid("must hold ", IsFloat(sample.dtype) ? "floats" : "integers");
  }
  const int64_t count = std::ssize(BytesOf(column)) / SizeOf(sample.dtype);
  if (count == 0) return Invalid("is empty");
  if (count % sample.elements() != 0) {
    return Invalid("has ", count, " values, which is not a whole number of ",
                   ToString(sample), " samples");
  }
  if (integers != nullptr) SW_RETURN_IF_ERROR(CheckIndices(spec, *integers));
  return count / sample.elements();
}

template <typename T>
void Put(std::span<const T> values, std::span<std::byte> to) {
  if (!to.empty()) std::ranges::copy(std::as_bytes(values), to.begin());
}

void PutRoundingKeys(const BatchAssignment& assignment, int rank,
                     Executor& executor) {
  const Mesh& mesh = assignment.mesh;
  for (const RankGroup part :
       {RankGroup(), {MeshAxis::kTensor}, {MeshAxis::kExpert}}) {
    for (const bool sharded : {false, true}) {
      const RankGroup sharers =
          sharded ? WeightSplit{part}.sharers() : RankGroup();
      const rounding::Key key = {
          static_cast<uint32_t>(assignment.seed),
          static_cast<uint32_t>(assignment.seed >> 32),
          static_cast<uint32_t>(assignment.update),
          static_cast<uint32_t>(
              (mesh.IndexIn(part, rank) * mesh.Size(sharers)) +
              mesh.IndexIn(sharers, rank))};
      Put(std::span(&key, 1),
          executor.Input(rounding::KeyInput(part, sharded)));
    }
  }
}

}  // namespace

absl::StatusOr<BatchSize> CheckBatch(const BatchSpec& spec,
                                     const Batch& batch) {
  std::vector<std::string> names;
  names.reserve(spec.columns.size());
  for (const ColumnSpec& column : spec.columns)
    names.push_back(column.input.name);
  for (const auto& [name, column] : batch) {
    if (std::ranges::count(names, name) +
            std::ranges::count(spec.unread, name) ==
        0) {
      return Invalid("the batch has a column '", name,
                     "' that is no input of the model",
                     DidYouMean(name, names));
    }
  }
  BatchSize size;
  std::optional<int64_t> labels;
  for (const ColumnSpec& column : spec.columns) {
    const std::string& name = column.input.name;
    const auto found = batch.find(name);
    if (found == batch.end()) {
      return Invalid("the batch has no column '", name, "'");
    }
    const absl::StatusOr<int64_t> samples = CheckColumn(column, found->second);
    if (!samples.ok()) {
      return Invalid("the batch's column '", name, "' ",
                     samples.status().message());
    }
    if (size.samples != 0 && *samples != size.samples) {
      return Invalid("the batch has ", size.samples, " samples in column '",
                     names.front(), "' and ", *samples, " in '", name, "'");
    }
    size.samples = *samples;
    if (column.input.labels && !spec.averages_losses) {
      labels =
          CountTargets(column, std::get<std::vector<int32_t>>(found->second));
    }
  }
  size.targets = labels.value_or(size.samples * spec.losses_per_sample);
  return size;
}

void Feed(const BatchSpec& spec, const Batch& batch,
          const BatchAssignment& assignment, int rank, Executor& executor) {
  const Mesh& mesh = assignment.mesh;
  std::vector<float> weights(assignment.micro_batch);
  for (int64_t micro_step = 0; micro_step < assignment.micro_steps;
       ++micro_step) {
    const int64_t first =
        assignment.begin +
        (((micro_step * mesh.batches()) + (rank / mesh.ranks_per_batch())) *
         assignment.micro_batch);
    for (const ColumnSpec& column : spec.columns) {
      const std::span<std::byte> to =
          executor.Input(column.input.name, micro_step);
      if (to.empty()) continue;
      const std::span<const std::byte> from =
          BytesOf(batch.at(column.input.name));
      const int64_t bytes = column.input.sample.bytes();
      for (int64_t row = 0; row < assignment.micro_batch; ++row) {
        const int64_t sample = std::min(first + row, assignment.end - 1);
        Put(from.subspan(sample * bytes, bytes), to.subspan(row * bytes));
      }
    }
    for (int64_t row = 0; row < assignment.micro_batch; ++row) {
      weights[row] =
          first + row < assignment.end ? assignment.sample_weight : 0;
    }
    Put<float>(weights, executor.Input(kSampleWeightInput, micro_step));
    // A filler row's mask does not matter, so its index may be anything valid.
    const std::array key = {
        static_cast<uint32_t>(assignment.seed),
        static_cast<uint32_t>(assignment.seed >> 32),
        static_cast<uint32_t>(assignment.step),
        static_cast<uint32_t>(std::min(first, assignment.end))};
    Put<uint32_t>(key, executor.Input(kRandomKeyInput, micro_step));
  }
  PutRoundingKeys(assignment, rank, executor);
}

}  // namespace shardwright
