#include "shardwright/engine/weights.h"

#include <algorithm>
#include <map>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/engine/kept_gradients.h"
#include "shardwright/platform/host.h"
#include "shardwright/runtime/cpu/thread_pool.h"

namespace shardwright {
namespace {

constexpr int64_t kPieceElements = 1 << 20;
static_assert(kPieceElements % kDiskAlignment == 0);

Range Part(const StateLayout::Entry& tensor, int64_t first, int64_t count) {
  const int64_t size = SizeOf(tensor.type.dtype);
  return {tensor.offset + (first * size), count * size, tensor.tier};
}

template <typename T>
absl::Status WritePiece(const RankResources& rank,
                        const StateLayout::Entry& tensor, int64_t first,
                        const std::vector<T>& values) {
  return rank.arenas->Write(Part(tensor, first, std::ssize(values)),
                            values.data(), rank.stream(StreamId::kCompute));
}

}  // namespace

absl::StatusOr<Weights> Weights::Locate(const TrainingPlan& plan) {
  Weights weights;
  weights.state_bytes_ = plan.state.bytes;
  const Graph& graph = plan.training_trace.graph;
  for (const Node& node : graph.nodes()) {
    if (!node.Is("parameter")) continue;
    const std::string& name = node.attributes.String("name");
    SW_ASSIGN_OR_RETURN(const Decision decision, plan.decisions.Get(name));
    const StateLayout::Entry* master = plan.state.Find(name, kMasterSlot);
    if (master == nullptr) return Internal("'", name, "' has no master");
    const Shape& shape = graph.type(node.outputs[0]).shape;
    Place place{name, shape, Elements(shape), master->type.elements(),
                decision.sharded};
    for (auto it = plan.state.entries.lower_bound({name, ""});
         it != plan.state.entries.end() && it->first.first == name; ++it) {
      if (it->first.second == kWorkingSlot) {
        place.working = it->second;
      } else if (it->first.second == kKeptGradientSlot) {
        place.kept_gradient = it->second;
      } else if (it->first.second != kGradientSlot) {
        place.slots[it->first.second] = it->second;
      }
    }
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
                           const WeightSource& source) {
  const int64_t begin =
      place.sharded ? rank.backend->communicator->rank() * place.run : 0;
  const int64_t count = std::min(place.run, place.elements - begin);
  std::vector<float> piece;
  std::vector<uint16_t> narrow;
  for (int64_t done = 0; done < count; done += kPieceElements) {
    piece.resize(std::min(kPieceElements, count - done));
    SW_RETURN_IF_ERROR(source(place.name, begin + done, piece));
    SW_RETURN_IF_ERROR(WritePiece(rank, place.slots.at(slot), done, piece));
    if (!place.working || slot != kMasterSlot) continue;
    if (place.working->type.dtype == DType::kF32) {
      SW_RETURN_IF_ERROR(WritePiece(rank, *place.working, done, piece));
      continue;
    }
    narrow.resize(piece.size());
    std::ranges::transform(piece, narrow.begin(), [&](float value) {
      return Narrow(place.working->type.dtype, value);
    });
    SW_RETURN_IF_ERROR(WritePiece(rank, *place.working, done, narrow));
  }
  return absl::OkStatus();
}

absl::Status Weights::Initialize(const RankResources& rank,
                                 const WeightSource& source) const {
  SW_RETURN_IF_ERROR(Zero(rank));
  for (const Place& place : places_) {
    SW_RETURN_IF_ERROR(Fill(rank, place, std::string(kMasterSlot), source));
  }
  return absl::OkStatus();
}

absl::StatusOr<Weights::Snapshot> Weights::Save(
    Job& job, std::span<const RankResources> ranks) const {
  Snapshot snapshot;
  for (const Place& place : places_) {
    for (const auto& [slot, tensor] : place.slots) {
      std::vector<float>& values = snapshot[{place.name, slot}];
      values.resize(place.elements);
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
                              const StateSource& source) const {
  SW_RETURN_IF_ERROR(Zero(rank));
  for (const Place& place : places_) {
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

absl::Status Weights::ReadRun(const RankResources& rank, std::string_view name,
                              std::string_view slot, int64_t offset,
                              std::span<float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  const auto tensor = place->slots.find(std::string(slot));
  if (tensor == place->slots.end()) {
    return Invalid("'", name, "' has no slot '", slot, "'");
  }
  const int index = rank.backend->communicator->rank();
  const int64_t first = offset - (place->sharded ? index * place->run : 0);
  if (first < 0 || first > place->run - std::ssize(values)) {
    return Invalid("rank ", index, " does not have ", values.size(),
                   " elements from ", offset, " on of '", name, "'");
  }
  return rank.arenas->Read(Part(tensor->second, first, std::ssize(values)),
                           values.data(), rank.stream(StreamId::kCompute));
}

absl::StatusOr<const Weights::Place*> Weights::Find(
    std::string_view name) const {
  const auto found = std::ranges::find(places_, name, &Place::name);
  if (found != places_.end()) return &*found;
  std::vector<std::string> names;
  names.reserve(places_.size());
  for (const Place& place : places_) names.push_back(place.name);
  return Invalid("the model has no parameter '", name, "'",
                 DidYouMean(name, names));
}

absl::StatusOr<int64_t> Weights::Size(std::string_view name) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  return place->elements;
}

absl::Status Weights::Read(Job& job, std::span<const RankResources> ranks,
                           std::string_view name, int64_t offset,
                           std::span<float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  if (offset < 0 || offset > place->elements - std::ssize(values)) {
    return Invalid("cannot read ", values.size(), " elements from ", offset,
                   " on of '", name, "', which has ", place->elements);
  }
  return Fetch(job, ranks, *place, place->slots.at(std::string(kMasterSlot)),
               offset, values);
}

absl::Status Weights::Write(const RankResources& rank, std::string_view name,
                            std::span<const float> values) const {
  SW_ASSIGN_OR_RETURN(const Place* place, Find(name));
  return Fill(
      rank, *place, std::string(kMasterSlot),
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
  std::vector<float> values(place->elements);
  SW_RETURN_IF_ERROR(
      Fetch(job, ranks, *place, *place->kept_gradient, 0, values));
  return values;
}

absl::Status Weights::FetchAcross(Job& job, const RankResources& rank,
                                  const Place& place,
                                  const StateLayout::Entry& tensor,
                                  int64_t offset, std::span<float> values) {
  const int64_t own = job.process() * place.run;
  const std::string purpose = absl::StrCat("reading '", place.name, "'");
  const int64_t end = offset + std::ssize(values);
  auto* to = reinterpret_cast<char*>(values.data());
  for (int64_t piece = offset; piece < end; piece += kPieceElements) {
    const int64_t piece_end = std::min(end, piece + kPieceElements);
    const int64_t first = std::max(piece, own);
    const int64_t count = std::min(piece_end, own + place.run) - first;
    std::string mine;
    if (count > 0) {
      mine.resize(count * sizeof(float));
      SW_RETURN_IF_ERROR(rank.arenas->Read(Part(tensor, first - own, count),
                                           mine.data(),
                                           rank.stream(StreamId::kCompute)));
    }
    // The range is in the purpose, so processes that ask for others fail.
    SW_ASSIGN_OR_RETURN(
        const std::vector<std::string> parts,
        job.Exchange(absl::StrCat(purpose, " from ", piece, " to ", piece_end),
                     mine));
    for (const std::string& part : parts) to = std::ranges::copy(part, to).out;
  }
  return absl::OkStatus();
}

absl::Status Weights::Fetch(Job& job, std::span<const RankResources> ranks,
                            const Place& place,
                            const StateLayout::Entry& tensor, int64_t offset,
                            std::span<float> values) {
  if (place.sharded && job.processes() > 1) {
    return FetchAcross(job, ranks.front(), place, tensor, offset, values);
  }
  // A replica is one run, so it is all read from the first rank.
  while (!values.empty()) {
    const RankResources& owner = ranks[offset / place.run];
    const int64_t first = offset % place.run;
    const int64_t count = std::min(std::ssize(values), place.run - first);
    SW_RETURN_IF_ERROR(owner.arenas->Read(Part(tensor, first, count),
                                          values.data(),
                                          owner.stream(StreamId::kCompute)));
    values = values.subspan(count);
    offset += count;
  }
  return absl::OkStatus();
}

WeightSource RandomWeights(const nn::Model& model, uint64_t seed) {
  std::map<std::string_view, const nn::Init*> inits;
  for (const nn::Parameter* parameter : model.parameters()) {
    inits[parameter->name()] = &parameter->init();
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
      inits.at(name)->Draw(
          seed, name, offset + first,
          values.subspan(first,
                         std::min(kTaskElements, std::ssize(values) - first)));
    });
    return absl::OkStatus();
  };
}

}  // namespace shardwright
