#include "shardwright/platform/calibrate/stopwatch.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <random>
#include <thread>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/kernels/catalog/catalog.h"

namespace shardwright {
namespace {

// Long enough to hold the short interruptions that a step suffers too.
constexpr double kRoundSeconds = 0.06;
constexpr int kRounds = 5;
// For comparing kernels, of which there are hundreds.
constexpr double kShortRoundSeconds = 0.01;

// Four of these bytes make an f32 of about 0.01, and two a bf16.
constexpr uint8_t kFiller = 0x3c;

// Bounds the binding of ops that are too small ever to fill an arena.
constexpr int64_t kMaxCopies = 64;

// Calls, and where their operands lie, as distances from any address.
class Layout {
 public:
  Layout(std::span<const Probe> probes, const Target& target) {
    for (const Probe& probe : probes) {
      Call& call = calls_.emplace_back(Call{.probe = &probe});
      for (const TensorType& type : probe.signature.inputs) {
        call.inputs.push_back(Take(type.bytes()));
      }
      for (const TensorType& type : probe.signature.outputs) {
        call.outputs.push_back(
            AliasingOf(*probe.op, probe.signature.attributes) ==
                    Aliasing::kOverwrites
                ? call.inputs[call.outputs.size()]
                : Take(type.bytes()));
      }
      workspace_bytes_ =
          std::max(workspace_bytes_,
                   catalog::ChooseKernel(*probe.op, probe.signature, target)
                       .workspace_bytes);
    }
    workspace_bytes_ = RoundUp(workspace_bytes_, kAllocationAlignment);
  }

  // How many copies fit after the workspace that they share.
  int64_t Copies(int64_t arena_bytes) const {
    return std::min(kMaxCopies, (arena_bytes - workspace_bytes_) / bytes_);
  }

  int64_t least_arena_bytes() const { return workspace_bytes_ + bytes_; }

  std::vector<KernelCall> Place(Stream& stream, std::byte* arena,
                                int64_t copy) const {
    std::byte* const base = arena + workspace_bytes_ + (copy * bytes_);
    const auto place = [base](const Types& types,
                              const std::vector<int64_t>& offsets) {
      std::vector<Buffer> buffers(types.size());
      for (size_t i = 0; i < types.size(); ++i)
        buffers[i] = {types[i], base + offsets[i]};
      return buffers;
    };
    std::vector<KernelCall> placed;
    placed.reserve(calls_.size());
    for (const Call& call : calls_) {
      const Signature& signature = call.probe->signature;
      placed.push_back({.op = call.probe->op->name,
                        .attributes = signature.attributes,
                        .inputs = place(signature.inputs, call.inputs),
                        .outputs = place(signature.outputs, call.outputs),
                        .workspace = {arena, arena + workspace_bytes_},
                        .stream = &stream});
    }
    return placed;
  }

 private:
  struct Call {
    const Probe* probe;
    std::vector<int64_t> inputs;
    std::vector<int64_t> outputs;
  };

  int64_t Take(int64_t bytes) {
    return std::exchange(bytes_, bytes_ + RoundUp(bytes, kAllocationAlignment));
  }

  std::vector<Call> calls_;
  int64_t bytes_ = 0;
  int64_t workspace_bytes_ = 0;
};

}  // namespace

double Stopwatch::WallClock() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t Stopwatch::ArenaBytes(const Probe& probe, const Target& target) {
  return Layout({&probe, 1}, target).least_arena_bytes();
}

absl::StatusOr<std::unique_ptr<Stopwatch>> Stopwatch::Open(
    const Platform& platform, const Target& target, int64_t arena_bytes,
    Clock clock) {
  std::unique_ptr<Stopwatch> stopwatch(
      new Stopwatch(platform, target, arena_bytes, std::move(clock)));
  constexpr Seconds kTimeout(600);
  SW_ASSIGN_OR_RETURN(std::vector<Backend> backends,
                      platform.Open(target, kTimeout));
  for (Backend& backend : backends)
    stopwatch->ranks_.push_back({std::move(backend)});
  for (Rank& rank : stopwatch->ranks_) {
    Device& device = *rank.backend.device;
    SW_ASSIGN_OR_RETURN(rank.arena,
                        device.Allocate(arena_bytes, MemoryKind::kDevice));
    SW_ASSIGN_OR_RETURN(rank.stream, device.CreateStream(StreamKind::kCompute));
  }
  return stopwatch;
}

Stopwatch::~Stopwatch() {
  for (Rank& rank : ranks_) rank.stream.reset();
  // A communicator may hold events of the other ranks' devices.
  for (Rank& rank : ranks_) rank.backend.communicator.reset();
}

absl::StatusOr<Stopwatch::Work> Stopwatch::BindAll(
    std::span<const Probe> probes) const {
  const Layout layout(probes, target_);
  const int64_t copies = layout.Copies(arena_bytes_);
  if (copies < 1) return Internal("the probes do not fit in their arena");
  // By rank, then by copy.
  std::vector<std::vector<Kernel>> bound;
  for (const Rank& rank : ranks_) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      std::vector<Kernel>& kernels = bound.emplace_back();
      for (const KernelCall& call :
           layout.Place(*rank.stream, rank.arena.get(), copy)) {
        SW_ASSIGN_OR_RETURN(kernels.emplace_back(),
                            rank.backend.kernels->Bind(call));
      }
    }
  }
  return [bound = std::move(bound), copies](int rank, int64_t turn) {
    for (const Kernel& kernel : bound[(rank * copies) + (turn % copies)]) {
      SW_RETURN_IF_ERROR(kernel());
    }
    return absl::OkStatus();
  };
}

absl::StatusOr<double> Stopwatch::TimeKernels(std::span<const Probe> probes) {
  SW_ASSIGN_OR_RETURN(const Work work, BindAll(probes));
  return Time(work);
}

absl::StatusOr<std::vector<double>> Stopwatch::TimeEach(
    std::span<const Probe> probes) {
  struct Entrant {
    Work work;
    int64_t repetitions = 1;
    std::vector<double> rounds;
  };
  std::vector<Entrant> entrants(probes.size());
  for (size_t i = 0; i < probes.size(); ++i) {
    SW_ASSIGN_OR_RETURN(entrants[i].work, BindAll(probes.subspan(i, 1)));
  }
  // The first round warms up, and the median drops it.
  for (int round = 0; round < kRounds; ++round) {
    for (auto& [work, repetitions, rounds] : entrants) {
      SW_RETURN_IF_ERROR(FillAtRandom());
      for (;; repetitions *= 2) {
        SW_ASSIGN_OR_RETURN(const double seconds, TimeRound(work, repetitions));
        if (seconds < kShortRoundSeconds) continue;
        rounds.push_back(seconds / static_cast<double>(repetitions));
        break;
      }
    }
  }
  std::vector<double> medians;
  medians.reserve(entrants.size());
  for (Entrant& entrant : entrants) {
    std::ranges::sort(entrant.rounds);
    medians.push_back(entrant.rounds[kRounds / 2]);
  }
  return medians;
}

absl::StatusOr<std::vector<std::string>> Stopwatch::Algorithms(
    const Probe& probe) const {
  const Rank& rank = ranks_.front();
  return platform_.Algorithms(Layout({&probe, 1}, target_)
                                  .Place(*rank.stream, rank.arena.get(), 0)
                                  .front());
}

absl::Status Stopwatch::FillAtRandom() {
  constexpr int64_t kPatternBytes = 64 << 10;
  const int64_t bytes = std::min(kPatternBytes, arena_bytes_);
  for (const Rank& rank : ranks_) {
    SW_ASSIGN_OR_RETURN(const Memory pattern, rank.backend.device->Allocate(
                                                  bytes, MemoryKind::kHost));
    // The filler's exponent keeps each float type finite.
    std::mt19937 random(1);
    std::generate_n(reinterpret_cast<uint16_t*>(pattern.get()), bytes / 2, [&] {
      return static_cast<uint16_t>((random() & 0x81ff) | (kFiller << 8));
    });
    std::byte* const arena = rank.arena.get();
    absl::Status status = rank.stream->Copy(arena, pattern.get(), bytes);
    for (int64_t done = bytes; done < arena_bytes_; done *= 2) {
      status.Update(rank.stream->Copy(arena + done, arena,
                                      std::min(done, arena_bytes_ - done)));
    }
    status.Update(rank.stream->Synchronize());
    SW_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::StatusOr<double> Stopwatch::TimeCollective(int64_t elements) {
  const int64_t stride =
      RoundUp(elements * SizeOf(DType::kF32), kAllocationAlignment);
  const int64_t pairs = arena_bytes_ / (2 * stride);
  if (pairs < 1) return Internal("the collective does not fit in its arena");
  const auto both = [&](int index, int64_t turn) {
    const Rank& rank = ranks_[index];
    for (const CollectiveKind kind :
         {CollectiveKind::kAllGather, CollectiveKind::kReduceScatter}) {
      // A place is never both read and written, so no sum grows.
      std::byte* const from =
          rank.arena.get() + (2 * stride * (turn++ % pairs));
      const std::array transfers = {
          Transfer{DType::kF32, from, from + stride, elements}};
      SW_RETURN_IF_ERROR(
          rank.backend.communicator->Launch(kind, transfers, *rank.stream));
    }
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(const double seconds, Time(both));
  return seconds / 2;
}

absl::StatusOr<double> Stopwatch::TimeHostCopy(int64_t bytes) {
  if (bytes > arena_bytes_)
    return Internal("the copy does not fit in its arena");
  std::vector<Memory> hosts;
  for (const Rank& rank : ranks_) {
    SW_ASSIGN_OR_RETURN(hosts.emplace_back(), rank.backend.device->Allocate(
                                                  bytes, MemoryKind::kHost));
  }
  const auto both = [&](int index, int64_t /*turn*/) {
    const Rank& rank = ranks_[index];
    SW_RETURN_IF_ERROR(
        rank.stream->Copy(hosts[index].get(), rank.arena.get(), bytes));
    return rank.stream->Copy(rank.arena.get(), hosts[index].get(), bytes);
  };
  SW_ASSIGN_OR_RETURN(const double seconds, Time(both));
  return seconds / 2;
}

absl::StatusOr<double> Stopwatch::Time(const Work& work) {
  const auto fill = [this](int rank, int64_t /*turn*/) {
    return ranks_[rank].stream->Memset(ranks_[rank].arena.get(), kFiller,
                                       arena_bytes_);
  };
  SW_RETURN_IF_ERROR(TimeRound(fill, 1).status());
  SW_RETURN_IF_ERROR(TimeRound(work, 1).status());  // Warms up.
  int64_t repetitions = 1;
  std::vector<double> rounds;
  while (rounds.size() < kRounds) {
    SW_ASSIGN_OR_RETURN(const double seconds, TimeRound(work, repetitions));
    if (seconds < kRoundSeconds) {
      repetitions *= 2;
    } else {
      rounds.push_back(seconds / static_cast<double>(repetitions));
    }
  }
  std::ranges::sort(rounds);
  return rounds[kRounds / 2];
}

absl::StatusOr<double> Stopwatch::TimeRound(const Work& work,
                                            int64_t repetitions) {
  std::vector<absl::Status> statuses(ranks_.size());
  const auto run = [&](int rank) {
    absl::Status& status = statuses[rank];
    for (int64_t i = 0; i < repetitions && status.ok(); ++i)
      status = work(rank, turn_ + i);
    Communicator& communicator = *ranks_[rank].backend.communicator;
    if (!status.ok()) communicator.Abort(status);
    status.Update(communicator.Synchronize(*ranks_[rank].stream));
  };
  const double start = clock_();
  {
    std::vector<std::jthread> threads(ranks_.size());
    for (int rank = 0; rank < target_.ranks; ++rank)
      threads[rank] = std::jthread(run, rank);
  }
  const double elapsed = clock_() - start;
  turn_ += repetitions;
  for (const absl::Status& status : statuses) SW_RETURN_IF_ERROR(status);
  return elapsed;
}

}  // namespace shardwright
