#include "shardwright/engine/weights.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/kept_gradients.h"
#include "shardwright/engine/nf4_packing.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/platform/host.h"
#include "shardwright/runtime/cpu/thread_pool.h"

namespace shardwright {
namespace {

constexpr int64_t kPieceElements = 1 << 20;
static_assert(kPieceElements % kDiskAlignment == 0);
// A read from other ranks holds a few copies of this many elements, which no
// plan counts.
constexpr int64_t kExchangedElements = 1 << 18;

Range Part(const StateLayout::Entry& tensor, int64_t first, int64_t count) {
  const int64_t size = SizeOf(tensor.type.dtype);
  return {tensor.offset + (first * size), count * size, tensor.tier};
}

// Writes fp32 values in the tensor's own type.
absl::Status WritePiece(const RankResources& rank,
                        const StateLayout::Entry& tensor, int64_t first,
                        const std::vector<float>& values) {
  const DType dtype = tensor.type.dtype;
  std::vector<uint16_t> narrow(IsNarrow(dtype) ? values.size() : 0);
  for (size_t i = 0; i < narrow.size(); ++i)
    narrow[i] = Narrow(dtype, values[i]);
  return rank.arenas->Write(
      Part(tensor, first, std::ssize(values)),
      IsNarrow(dtype) ? static_cast<const void*>(narrow.data()) : values.data(),
      rank.stream(StreamId::kCompute));
}

int IndexOf(const RankResources& rank) {
  return rank.backend->communicator->rank();
}

using ElementRun = ParameterLayout::Run;

ParameterParts PartsOf(const SplitParameters& all, const std::string& name,
                       const Shape& shape) {
  const auto found = all.find(name);
  if (found == all.end()) return {};
  const WeightSplit& split = found->second.split;
  if (split.axis == WeightSplit::kSeparate)
    return {.group = split.group, .owner = found->second.part};
  return {split.group,
          Elements({shape.begin(), shape.begin() + split.axis}) * split.runs};
}

}  // namespace

absl::StatusOr<Weights> Weights::Locate(const TrainingPlan& plan,
                                        int first_rank,
                                        const WeightSource& lasting) {
  Weights weights;
  weights.state_bytes_ = plan.state.bytes;
  weights.first_rank_ = first_rank;
  weights.ranks_ = plan.target.ranks;
  weights.unrounded_ = std::make_unique<UnroundedWeights>(lasting);
  const Graph& graph = plan.main().trace.graph;
  for (const Node& node : graph.nodes()) {
    const auto parameter = AsParameter(node);
    if (!parameter) continue;
    const std::string& name = parameter->name;
    const std::string& stored = plan.StoredAs(name);
    SW_ASSIGN_OR_RETURN(const Decision decision, plan.decisions.Get(stored));
    const Shape& shape = graph.type(parameter->value).shape;
    const std::string& storage = node.attributes.String(nf4::kStorageAttribute);
    Place place{.name = name,
                .shape = shape,
                .layout = {plan.target.mesh(), SlotSize(shape, storage),
                           PartsOf(plan.split_parameters, name, shape)},
                .sharded = decision.sharded,
                .packed = nf4::Matrix::Stored(storage, shape)};
    for (auto it = plan.state.entries.lower_bound({stored, ""});
         it != plan.state.entries.end() && it->first.first == stored; ++it) {
      if (it->first.second == kWorkingSlot) {
        place.working = it->second;
      } else if (it->first.second == kKeptGradientSlot) {
        place.kept_gradient = it->second;
      } else if (it->first.second != kGradientSlot) {
        place.slots[it->first.second] = it->second;
      }
    }
    if (const std::string slot = place.weight_slot();
        !place.slots.contains(slot)) {
      if (!place.working) return Internal("'", name, "' has no state");
      place.slots[slot] = *std::exchange(place.working, std::nullopt);
      place.lacks_master = true;
    }
    weights.indices_[name] = weights.places_.size();
    weights.places_.push_back(std::move(place));
  }
  return weights;
}

// The disk's arena begins as zeros.
absl::Status Weights::Zero(const RankResources& rank) const {
  std::ranges::fill(rank.arenas->At({0, state_bytes_.host, Tier::kHost}),
                    std::byte{0});
  Stream& stream = rank.stream(StreamId::kCompute);
  SW_RETURN_IF_ERROR(
      stream.Memset(rank.arenas->At({}).data(), 0, state_bytes_.device));
  return stream.Synchronize();
}

absl::Status Weights::Fill(const RankResources& rank, const Place& place,
                           const std::string& slot,
                           const WeightSource& source) const {
  const StateLayout::Entry& tensor = place.slots.at(slot);
  const int index = IndexOf(rank);
  const ElementRun held = place.layout.Held(index, place.sharded);
  // Replicas are alike, so only one rank of a process notes their values.
  const bool notes = place.lacks_master && IsNarrow(tensor.type.dtype) &&
                     (index == first_rank_ ||
                      place.layout.IsFirstHolder(index, place.sharded));
  std::vector<float> piece;
  const auto read = [&](ElementRun whole, int64_t done) {
    const std::span<float> values = std::span(piece).subspan(done, whole.count);
    SW_RETURN_IF_ERROR(source(place.name, whole.offset, values));
    if (!notes) return absl::OkStatus();
    return unrounded_->Note(place.name, whole.offset, values, tensor.type.dtype,
                            IsLasting(source));
  };
  for (int64_t done = 0; done < held.count; done += kPieceElements) {
    piece.resize(std::min(kPieceElements, held.count - done));
    SW_RETURN_IF_ERROR(place.layout.ForEachPiece(
        index, {held.offset + done, std::ssize(piece)}, read));
    SW_RETURN_IF_ERROR(WritePiece(rank, tensor, done, piece));
    if (place.working && slot == kMasterSlot)
      SW_RETURN_IF_ERROR(WritePiece(rank, *place.working, done, piece));
  }
  return absl::OkStatus();
}

absl::Status Weights::ReadOwn(const RankResources& rank, const Place& place,
                              const StateLayout::Entry& tensor, int64_t offset,
                              std::span<float> values) const {
  const DType dtype = tensor.type.dtype;
  const Range range = Part(
      tensor, offset - place.layout.Held(IndexOf(rank), place.sharded).offset,
      std::ssize(values));
  Stream& stream = rank.stream(StreamId::kCompute);
  if (!IsNarrow(dtype)) return rank.arenas->Read(range, values.data(), stream);
  std::vector<uint16_t> narrow(values.size());
  SW_RETURN_IF_ERROR(rank.arenas->Read(range, narrow.data(), stream));
  for (size_t i = 0; i < narrow.size(); ++i)
    values[i] = Widen(dtype, narrow[i]);
  return place.layout.ForEachPiece(
      IndexOf(rank), {offset, std::ssize(values)},
      [&](ElementRun whole, int64_t done) {
        return unrounded_->Restore(place.name, whole.offset,
                                   values.subspan(done, whole.count), dtype);
      });
}

absl::Status Weights::Initialize(const RankResources& rank,
                                 const WeightSource& source) const {
  SW_RETURN_IF_ERROR(Zero(rank));
  for (const Place& place : places_) {
    if (place.packed) continue;
    SW_RETURN_IF_ERROR(Fill(rank, place, std::string(kMasterSlot), source));
  }
  return absl::OkStatus();
}

absl::Status Weights::Quantize(std::span<const RankResources> ranks,
                               const WeightSource& source) const {
  for (const Place& place : places_) {
    if (!place.packed) continue;
    const absl::StatusOr<std::vector<float>> words = nf4::Pack(
        *place.packed, std::bind_front(std::cref(source), place.name));
    SW_RETURN_IF_ERROR(WithContext(
        words.status(), absl::StrCat("quantising '", place.name, "'")));
    for (const RankResources& rank : ranks)
      SW_RETURN_IF_ERROR(Write(rank, place.name, *words));
  }
  return absl::OkStatus();
}

absl::StatusOr<Weights::Snapshot> Weights::Save(
    Job& job, std::span<const RankResources> ranks) const {
  Snapshot snapshot;
  for (const Place& place : places_) {
    for (const auto& [slot, tensor] : place.slots) {
      std::vector<float>& values = snapshot[{place.name, slot}];
      values.resize(place.layout.elements());
      SW_RETURN_IF_ERROR(Fetch(job, ranks, place, tensor, 0, values));
    }
  }
  return snapshot;
}

StateSource Weights::SourceOf(const Snapshot& snapshot) {
  return [&snapshot](std::string_view name, std::string_view slot,
                     int64_t offset, std::span<float> to) {
    const auto saved = snapshot.find({std::string(name), std::string(slot)});
    if (saved == snapshot.end()) {
      std::ranges::fill(to, 0);
    } else {
      std::copy_n(saved->second.begin() + offset, to.size(), to.begin());
    }
    return absl::OkStatus();
  };
}

absl::Status Weights::Restore(const RankResources& rank,
                              const StateSource& source,
                              const std::set<std::string>& kept) const {
  if (kept.empty()) SW_RETURN_IF_ERROR(Zero(rank));
  for (const Place& place : places_) {
    if (kept.contains(place.name)) continue;
    for (const auto& [slot, unused] : place.slots) {
      SW_RETURN_IF_ERROR(
          Fill(rank, place, slot,
               [&](std::string_view name, int64_t offset, std::span<float> to) {
                 return source(name, slot, offset, to);
               }));
    }
  }
  return absl::OkStatus();
}

std::vector<ParameterState> Weights::Describe() const {
  std::vector<ParameterState> parameters;
  for (const Place& place : places_) {
    parameters.push_back({place.name, place.shape});
    for (const auto& [slot, unused] : place.slots) {
      parameters.back().slots.push_back(slot);
    }
  }
  return parameters;
}

PartsByName Weights::DescribeParts() const {
  PartsByName parts;
  for (const Place& place : places_) {
    if (!place.layout.parts().group.empty())
      parts[place.name] = place.layout.parts();
  }
  return parts;
}

DType Weights::TypeOf(std::string_view name, std::string_view slot) const {
  const auto index = indices_.find(name);
  if (index == indices_.end()) return DType::kF32;
  const Place& place = places_[index->second];
  const auto tensor = place.slots.find(std::string(slot));
  return place.lacks_master || tensor == place.slots.end()
             ? DType::kF32
             : tensor->second.type.dtype;
}

absl::Status Weights::ReadRun(const RankResources& rank, std::string_view name,
                              std::string_view slot, int64_t offset,
                              std::span<float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  const auto tensor = place->slots.find(std::string(slot));
  if (tensor == place->slots.end()) {
    return Invalid("'", name, "' has no slot '", slot, "'");
  }
  const int index = IndexOf(rank);
  const ElementRun held = place->layout.Held(index, place->sharded);
  if (offset < held.offset || offset > held.end() - std::ssize(values)) {
    return Invalid("rank ", index, " does not have ", values.size(),
                   " elements from ", offset, " on of '", name, "'");
  }
  return ReadOwn(rank, *place, tensor->second, offset, values);
}

absl::StatusOr<const Weights::Place*> Weights::Find(
    std::string_view name) const {
  if (const auto found = indices_.find(name); found != indices_.end())
    return &places_[found->second];
  std::vector<std::string> names;
  names.reserve(places_.size());
  for (const Place& place : places_) names.push_back(place.name);
  return Invalid("the model has no parameter '", name, "'",
                 DidYouMean(name, names));
}

absl::StatusOr<int64_t> Weights::Size(std::string_view name) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  return Elements(place->shape);
}

absl::Status Weights::Read(Job& job, std::span<const RankResources> ranks,
                           std::string_view name, int64_t offset,
                           std::span<float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  const int64_t elements = Elements(place->shape);
  if (offset < 0 || offset > elements - std::ssize(values)) {
    return Invalid("cannot read ", values.size(), " elements from ", offset,
                   " on of '", name, "', which has ", elements);
  }
  const StateLayout::Entry& tensor = place->slots.at(place->weight_slot());
  const auto fetch = [&](int64_t first, std::span<float> to) {
    return Fetch(job, ranks, *place, tensor, first, to);
  };
  return place->packed ? nf4::Unpack(*place->packed, fetch, offset, values)
                       : fetch(offset, values);
}

absl::StatusOr<std::vector<float>> Weights::Pack(
    std::string_view name, std::span<const float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  if (!place->packed) return std::vector<float>();
  absl::StatusOr<std::vector<float>> words = nf4::Pack(*place->packed, values);
  SW_RETURN_IF_ERROR(
      WithContext(words.status(), absl::StrCat("quantising '", name, "'")));
  return words;
}

absl::Status Weights::Write(const RankResources& rank, std::string_view name,
                            std::span<const float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  return Fill(
      rank, *place, place->weight_slot(),
      [&](std::string_view /*name*/, int64_t offset, std::span<float> to) {
        std::ranges::copy(values.subspan(offset, to.size()), to.begin());
        return absl::OkStatus();
      });
}

absl::StatusOr<std::vector<float>> Weights::ReadGradient(
    Job& job, std::span<const RankResources> ranks,
    std::string_view name) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  if (!place->kept_gradient) {
    return Invalid(
        "'", name,
        "' has no gradient, as it is frozen or the loss does not depend on it");
  }
  std::vector<float> values(place->layout.elements());
  SW_RETURN_IF_ERROR(
      Fetch(job, ranks, *place, *place->kept_gradient, 0, values));
  return values;
}

absl::Status Weights::FetchPiece(Job& job, std::span<const RankResources> ranks,
                                 const Place& place,
                                 const StateLayout::Entry& tensor,
                                 int64_t offset,
                                 std::span<float> values) const {
  const ParameterLayout& layout = place.layout;
  // The run of its part that a rank supplies.
  const auto supplied = [&](int rank) -> ElementRun {
    if (!layout.IsFirstHolder(rank, place.sharded)) return {};
    const ElementRun held = layout.Held(rank, place.sharded);
    const ElementRun wanted = layout.Within(rank, {offset, std::ssize(values)});
    const int64_t first = std::max(held.offset, wanted.offset);
    return {first,
            std::max<int64_t>(std::min(held.end(), wanted.end()) - first, 0)};
  };
  std::vector<float> mine;
  for (const RankResources& rank : ranks) {
    const ElementRun run = supplied(IndexOf(rank));
    if (run.count == 0) continue;
    mine.resize(mine.size() + run.count);
    SW_RETURN_IF_ERROR(ReadOwn(rank, place, tensor, run.offset,
                               std::span(mine).last(run.count)));
  }
  // The range is in the purpose, so processes that ask for others fail.
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> parts,
      job.Exchange(absl::StrCat("reading '", place.name, "' from ", offset,
                                " to ", offset + std::ssize(values)),
                   {reinterpret_cast<const char*>(mine.data()),
                    mine.size() * sizeof(float)}));
  const std::string all = absl::StrJoin(parts, "");
  size_t taken = 0;
  for (int rank = 0; rank < ranks_; ++rank) {
    SW_RETURN_IF_ERROR(layout.ForEachPiece(
        rank, supplied(rank), [&](ElementRun whole, int64_t /*done*/) {
          taken +=
              all.copy(reinterpret_cast<char*>(&values[whole.offset - offset]),
                       whole.count * sizeof(float), taken);
          return absl::OkStatus();
        }));
  }
  return absl::OkStatus();
}

absl::Status Weights::Fetch(Job& job, std::span<const RankResources> ranks,
                            const Place& place,
                            const StateLayout::Entry& tensor, int64_t offset,
                            std::span<float> values) const {
  if (!place.sharded && place.layout.parts().group.empty())
    return ReadOwn(ranks.front(), place, tensor, offset, values);
  for (int64_t done = 0; done < std::ssize(values);
       done += kExchangedElements) {
    SW_RETURN_IF_ERROR(FetchPiece(
        job, ranks, place, tensor, offset + done,
        values.subspan(
            done, std::min(kExchangedElements, std::ssize(values) - done))));
  }
  return absl::OkStatus();
}

WeightSource RandomWeights(const nn::Model& model, uint64_t seed) {
  std::map<std::string, nn::Init, std::less<>> inits;
  for (const nn::Parameter* parameter : model.parameters()) {
    inits.emplace(parameter->name(), parameter->init());
  }
  return [inits = std::move(inits), seed, cores = ReadHostLimits().cores](
             std::string_view name, int64_t offset, std::span<float> values) {
    // An element depends on its index alone, so any thread may draw it.
    constexpr int64_t kTaskElements = 1 << 15;
    const int64_t tasks = CeilDiv(std::ssize(values), kTaskElements);
    cpu::ThreadPool pool(
        static_cast<int>(std::clamp<int64_t>(tasks, 1, cores)));
    pool.Run(tasks, [&](int64_t task, int /*thread*/) {
      const int64_t first = task * kTaskElements;
      inits.find(name)->second.Draw(
          seed, name, offset + first,
          values.subspan(first,
                         std::min(kTaskElements, std::ssize(values) - first)));
    });
    return absl::OkStatus();
  };
}

}  // namespace shardwright
