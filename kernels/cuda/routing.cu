// Kernels that send tokens to experts and back. Each result has one writer, so
// none needs atomics.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cuda {
namespace {

// An element of a row of top_k, with its place in the order of Outranks as two
// integers, which a warp compares in one instruction each.
struct RankedScore {
  // Larger values get larger keys. Both zeros get one key, and so do all NaNs.
  static __device__ int KeyOf(float value) {
    if (std::isnan(value)) return INT32_MAX;
    const int bits = __builtin_bit_cast(int, value);
    return bits < 0 ? -(bits & INT32_MAX) : bits;
  }

  __device__ bool Precedes(const RankedScore& other) const {
    return key > other.key || (key == other.key && id < other.id);
  }

  int key;
  int id;
  float value;
};

// A warp takes a row, and keeps as much of it in registers as a router's can
// be. The rest of a longer row is read once for each choice.
struct TopScores {
  static constexpr int kHeld = kMaxGroups / kWarpSize;

  __device__ void operator()(int64_t thread) const {
    const int64_t row = thread / kWarpSize;
    const int lane = ThreadIndex() % kWarpSize;
    float held[kHeld] = {};
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      const int id = (j * kWarpSize) + lane;
      if (id < width) held[j] = x[(row * width) + id];
    }
    RankedScore chosen = {INT32_MAX, -1, 0};
    for (int64_t i = row * k; i < (row + 1) * k; ++i) {
      RankedScore best = {INT32_MIN, INT32_MAX, 0};
      const auto offer = [&](int id, float value) {
        const RankedScore score = {RankedScore::KeyOf(value), id, value};
        if (chosen.Precedes(score) && score.key > best.key) best = score;
      };
#pragma unroll
      for (int j = 0; j < kHeld; ++j) {
        const int id = (j * kWarpSize) + lane;
        if (id < width) offer(id, held[j]);
      }
      for (int64_t id = kMaxGroups + lane; id < width; id += kWarpSize)
        offer(static_cast<int>(id), x[(row * width) + id]);
      chosen.key = __reduce_max_sync(kAllLanes, best.key);
      chosen.id = __reduce_min_sync(
          kAllLanes, best.key == chosen.key ? best.id : INT32_MAX);
      if (best.id != chosen.id) continue;
      values.Set(i, best.value);
      ids[i] = best.id;
    }
  }

  Floats x;
  Floats values;
  int32_t* ids;
  int64_t width;
  int64_t k;
};

Bound BindTopK(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  return BindEach(*call.stream, x.elements() / x.dim(-1) * kWarpSize,
                  TopScores{.x = Floats(call.inputs[0]),
                            .values = Floats(call.outputs[0]),
                            .ids = call.outputs[1].As<int32_t>(),
                            .width = x.dim(-1),
                            .k = call.attributes.Int("k")});
}

Bound BindSpread(const KernelCall& call) {
  const Floats values(call.inputs[0]);
  const int32_t* ids = call.inputs[1].As<int32_t>();
  const Floats y(call.outputs[0]);
  const int64_t k = call.inputs[0].type.dim(-1);
  const int64_t size = call.attributes.Int("size");
  const int64_t elements = call.outputs[0].type.elements();
  return BindEach(*call.stream, elements, [=] __device__(int64_t n) {
    const int64_t first = n / size * k;
    float sum = 0;
    for (int64_t i = first; i < first + k; ++i) {
      if (ids[i] == n % size) sum += values[i];
    }
    y.Set(n, sum);
  });
}

// A counting sort. A block keeps a tile of the ids in registers, and each of
// its warps counts the groups in a run of the tile. A slot depends on all the
// ids, and blocks cannot wait for each other. So with several tiles, an earlier
// launch reads the ids too, and leaves each tile's counts in the workspace.
class SortByGroup {
 public:
  static constexpr int kWarps = kMaxBlockThreads / kWarpSize;
  static constexpr int kHeld = 32;
  static constexpr int64_t kTile = int64_t{kHeld} * kMaxBlockThreads;
  static_assert(kMaxGroups <= kMaxBlockThreads, "A thread sums up each group.");

  // This lies in shared memory.
  struct Tally {
    // First a run's ids in each group, and then the slot of the first of them.
    int32_t of_warp[kWarps][kMaxGroups];
    int32_t of_all_tiles[kMaxGroups];
  };

  SortByGroup(const KernelCall& call, bool only_counts)
      : ids_(call.inputs[0].As<int32_t>()),
        slots_(call.outputs[0].As<int32_t>()),
        offsets_(call.outputs[1].As<int32_t>()),
        tile_counts_(reinterpret_cast<int32_t*>(call.workspace.data())),
        count_(call.inputs[0].type.elements()),
        tiles_(CeilDiv(count_, kTile)),
        groups_(static_cast<int>(call.attributes.Int("groups"))),
        group_bits_(std::bit_width(static_cast<unsigned>(groups_ - 1))),
        steps_(static_cast<int>(
            CeilDiv(std::min(count_, kTile), kMaxBlockThreads))),
        only_counts_(only_counts) {}

  __device__ void operator()() const {
    auto& tally = *reinterpret_cast<Tally*>(SharedFloats());
    const int warp = ThreadIndex() / kWarpSize;
    const int64_t first = (BlockIndex() * kTile) +
                          (int64_t{warp} * steps_ * kWarpSize) +
                          (ThreadIndex() % kWarpSize);
    const auto place = [&](int j) { return first + (int64_t{j} * kWarpSize); };
    const auto has = [&](int j) { return j < steps_ && place(j) < count_; };
    int32_t groups[kHeld] = {};
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      if (has(j)) groups[j] = ids_[place(j)];
    }
    for (auto& counts : tally.of_warp) counts[ThreadIndex()] = 0;
    __syncthreads();

    int32_t ranks[kHeld] = {};
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      if (j >= steps_) break;
      groups[j] = static_cast<int32_t>(NearestGroup(groups[j], groups_));
      ranks[j] = CountInRun(has(j), groups[j], tally.of_warp[warp]);
    }
    __syncthreads();
    if (only_counts_) {
      if (ThreadIndex() < groups_)
        tile_counts_[(BlockIndex() * groups_) + ThreadIndex()] = InTile(tally);
      return;
    }
    FindFirstSlots(tally);
#pragma unroll
    for (int j = 0; j < kHeld; ++j) {
      if (has(j)) slots_[place(j)] = tally.of_warp[warp][groups[j]] + ranks[j];
    }
  }

 private:
  // Adds the ids of a warp's lanes to `counts`. Returns how many ids of this
  // lane's group come before its own in the run.
  __device__ int32_t CountInRun(bool present, int32_t group,
                                int32_t* counts) const {
    unsigned peers = __ballot_sync(kAllLanes, present);
    for (int bit = 0; bit < group_bits_; ++bit) {
      const bool is_set = ((group >> bit) & 1) != 0;
      const unsigned votes = __ballot_sync(kAllLanes, is_set);
      peers &= is_set ? votes : ~votes;
    }
    const int ahead = __popc(peers & ((1U << (ThreadIndex() % kWarpSize)) - 1));
    const int32_t before = counts[group];
    __syncwarp();
    if (present && ahead == 0) counts[group] = before + __popc(peers);
    __syncwarp();
    return before + ahead;
  }

  // The tile's ids in the group that has this thread's number.
  static __device__ int32_t InTile(const Tally& tally) {
    int32_t sum = 0;
    for (const auto& counts : tally.of_warp) sum += counts[ThreadIndex()];
    return sum;
  }

  // Turns the runs' counts into their first slots. The whole block must call
  // it.
  __device__ void FindFirstSlots(Tally& tally) const {
    const int group = ThreadIndex();
    int32_t slot = 0;
    int32_t total = InTile(tally);
    for (int64_t tile = 0; tile < tiles_ && group < groups_; ++tile) {
      if (tile == BlockIndex()) continue;
      const int32_t found = tile_counts_[(tile * groups_) + group];
      total += found;
      if (tile < BlockIndex()) slot += found;
    }
    tally.of_all_tiles[group] = total;
    __syncthreads();
    if (group < groups_) {
      int32_t offset = 0;
      for (int lower = 0; lower < group; ++lower)
        offset += tally.of_all_tiles[lower];
      if (BlockIndex() == 0) {
        offsets_[group] = offset;
        if (group == 0) offsets_[groups_] = static_cast<int32_t>(count_);
      }
      for (auto& counts : tally.of_warp) {
        const int32_t in_run = counts[group];
        counts[group] = offset + slot;
        slot += in_run;
      }
    }
    __syncthreads();
  }

  const int32_t* ids_;
  int32_t* slots_;
  int32_t* offsets_;
  int32_t* tile_counts_;  // [tiles, groups]
  int64_t count_;
  int64_t tiles_;
  int groups_;
  int group_bits_;
  int steps_;  // A thread has this many ids.
  bool only_counts_;
};

Bound BindSortByGroup(const KernelCall& call) {
  const Grid grid = {
      .blocks = CeilDiv(call.inputs[0].type.elements(), SortByGroup::kTile),
      .shared_bytes = sizeof(SortByGroup::Tally)};
  const auto bind = [&](bool only_counts) {
    return BindGrid(*call.stream, grid, SortByGroup(call, only_counts));
  };
  if (grid.blocks == 1) return bind(/*only_counts=*/false);
  if (std::ssize(call.workspace) <
      grid.blocks * call.attributes.Int("groups") * SizeOf(DType::kI32)) {
    return Internal("the workspace of ", call.op, " is too small");
  }
  return InSequence({bind(/*only_counts=*/true), bind(/*only_counts=*/false)});
}

// A thread reads a pack of a token once, and writes it to each of its rows.
Bound BindDispatch(const KernelCall& call) {
  const Floats tokens(call.inputs[0]);
  const Slots slots(call.inputs[1]);
  const float* weights = call.inputs[2].As<float>();
  const Floats rows(call.outputs[0]);
  const int64_t k = slots.per_token;
  const int64_t width = call.outputs[0].type.dim(1);
  return BindRowPacks(
      *call.stream, slots.choices / k, width,
      [=] __device__(int64_t token, int64_t column, int count) {
        const Pack values = tokens.Load((token * width) + column, count);
        for (int64_t choice = token * k; choice < (token + 1) * k; ++choice) {
          const int32_t row = slots.row[choice];
          const float weight = weights[choice];
          if (row < 0 || row >= slots.choices) continue;
          rows.Store((row * width) + column, count, values * weight);
        }
      });
}

Bound BindSlotTokens(const KernelCall& call) {
  const Slots slots(call.inputs[0]);
  auto* tokens = call.outputs[0].As<int32_t>();
  return BindEach(*call.stream, slots.choices, [=] __device__(int64_t choice) {
    if (!slots.InRange(choice)) return;
    tokens[slots.row[choice]] = static_cast<int32_t>(choice / slots.per_token);
  });
}

Bound BindSelectIds(const KernelCall& call) {
  const IdSelector selected(call);
  auto* y = call.outputs[0].As<int32_t>();
  return BindEach(*call.stream, call.outputs[0].type.elements(),
                  [=] __device__(int64_t i) { y[i] = selected[i]; });
}

Bound BindCombine(const KernelCall& call) {
  const Floats rows(call.inputs[0]);
  const Slots slots(call.inputs[1]);
  const float* weights = call.inputs[2].As<float>();
  const Floats tokens(call.outputs[0]);
  const int64_t k = slots.per_token;
  const int64_t width = call.inputs[0].type.dim(1);
  return BindRowPacks(
      *call.stream, slots.choices / k, width,
      [=] __device__(int64_t token, int64_t column, int count) {
        Pack sum = Splat(0);
        for (int64_t choice = token * k; choice < (token + 1) * k; ++choice) {
          const Pack row =
              slots.InRange(choice)
                  ? rows.Load((slots.row[choice] * width) + column, count)
                  : Splat(slots.Absent(choice));
          sum = sum + (row * weights[choice]);
        }
        tokens.Store((token * width) + column, count, sum);
      });
}

// A block takes a token, and reads it once for up to kChoices of its rows. It
// gives their dot products with the token. For combine_grad it also writes the
// weighted token to those rows of `dispatched`, which may be `rows`.
struct SlotDots {
  static constexpr int kChoices = 8;

  __device__ void operator()(Row token) const {
    const int64_t end = (token.index + 1) * slots.per_token;
    for (int64_t first = end - slots.per_token; first < end;
         first += kChoices) {
      Take(token, first, Remaining(first, end, kChoices));
    }
  }

  __device__ void Take(const Row& token, int64_t first, int choices) const {
    const auto has_row = [&](int j) {
      return j < choices && slots.InRange(first + j);
    };
    float sums[kChoices] = {};
    token.ForEachPack([&](int64_t i, int64_t column, int count) {
      const auto place = [&](int j) {
        return (slots.row[first + j] * token.width) + column;
      };
      const Pack values = tokens.Load(i, count);
#pragma unroll
      for (int j = 0; j < kChoices; ++j) {
        if (has_row(j)) sums[j] += Total(values * rows.Load(place(j), count));
      }
      for (int j = 0; j < choices && dispatched.present(); ++j) {
        if (has_row(j))
          dispatched.Store(place(j), count, values * weights[first + j]);
      }
    });
#pragma unroll
    for (int j = 0; j < kChoices; ++j) {
      if (j >= choices) break;
      const float sum = BlockReduce<Add>(sums[j]);
      if (ThreadIndex() == 0)
        dots[first + j] = has_row(j) ? sum : slots.Absent(first + j);
    }
  }

  Floats tokens;
  Slots slots;
  Floats rows;
  float* dots;
  const float* weights = nullptr;
  Floats dispatched = {};
};

Bound BindSlotDot(const KernelCall& call) {
  return BindRows(*call.stream, call.inputs[0].type,
                  SlotDots{.tokens = Floats(call.inputs[0]),
                           .slots = Slots(call.inputs[1]),
                           .rows = Floats(call.inputs[2]),
                           .dots = call.outputs[0].As<float>()});
}

Bound BindCombineGrad(const KernelCall& call) {
  return BindRows(*call.stream, call.inputs[3].type,
                  SlotDots{.tokens = Floats(call.inputs[3]),
                           .slots = Slots(call.inputs[1]),
                           .rows = Floats(call.inputs[0]),
                           .dots = call.outputs[1].As<float>(),
                           .weights = call.inputs[2].As<float>(),
                           .dispatched = Floats(call.outputs[0])});
}

// The first token after `begin` that starts a sequence, or else `last`. A whole
// warp must call it.
__device__ int64_t SequenceEnd(const int32_t* positions, int64_t begin,
                               int64_t last) {
  for (int64_t first = begin + 1;; first += kWarpSize) {
    const int64_t token = first + (ThreadIndex() % kWarpSize);
    const unsigned ends =
        __ballot_sync(kAllLanes, token >= last || positions[token] == 0);
    if (ends != 0) return first + __ffs(static_cast<int>(ends)) - 1;
  }
}

// Each pack of x has a warp. Those of a sequence's first token do its work, and
// the others leave at once.
Bound BindSequenceMean(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const int32_t* positions = call.inputs[1].As<int32_t>();
  const Floats y(call.outputs[0]);
  const int64_t length = call.inputs[0].type.dim(1);
  const int64_t width = call.inputs[0].type.dim(2);
  const int64_t packs = CeilDiv(width, kPack);
  const int64_t warps = call.inputs[1].type.elements() * packs;
  return BindEach(*call.stream, warps * kWarpSize, [=] __device__(int64_t n) {
    const int64_t begin = n / kWarpSize / packs;
    if (begin % length != 0 && positions[begin] != 0) return;
    const int64_t end =
        SequenceEnd(positions, begin, RoundUp(begin + 1, length));
    const int64_t first = begin + (n % kWarpSize);
    const int64_t column = n / kWarpSize % packs * kPack;
    const int count = Remaining(column, width, kPack);
    Pack mean = Splat(0);
    for (int64_t token = first; token < end; token += kWarpSize) {
      mean = mean + x.Load((token * width) + column, count);
    }
    for (float& value : mean.at) {
      value = WarpReduce<Add>(value) / static_cast<float>(end - begin);
    }
    for (int64_t token = first; token < end; token += kWarpSize) {
      y.Store((token * width) + column, count, mean);
    }
  });
}

Bound BindAddGrouped(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const int32_t* offsets = call.inputs[1].As<int32_t>();
  const Floats bias(call.inputs[2]);
  const Floats y(call.outputs[0]);
  const auto groups = static_cast<int>(call.inputs[2].type.dim(0));
  const int64_t width = call.inputs[0].type.dim(1);
  return BindRowPacks(
      *call.stream, call.inputs[0].type.dim(0), width,
      [=] __device__(int64_t row, int64_t column, int count) {
        const int64_t i = (row * width) + column;
        const Pack values = x.Load(i, count);
        // The last group that begins at or before the row.
        int group = 0;
        for (int step = kMaxGroups / 2; step > 0; step /= 2) {
          if (group + step < groups && offsets[group + step] <= row)
            group += step;
        }
        y.Store(i, count, values + bias.Load((group * width) + column, count));
      });
}

// A block has a warp's width of one group's packs, and its warps take the rows
// in turn.
Bound BindSumGrouped(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const int32_t* offsets = call.inputs[1].As<int32_t>();
  const Floats sums(call.outputs[0]);
  const int64_t rows = call.inputs[0].type.dim(0);
  const int64_t width = call.inputs[0].type.dim(1);
  const int64_t bands = CeilDiv(width, int64_t{kWarpSize} * kPack);
  const Grid grid{.blocks = call.outputs[0].type.dim(0) * bands,
                  .shared_bytes = kReduceBytes};
  return BindGrid(*call.stream, grid, [=] __device__() {
    const int64_t group = BlockIndex() / bands;
    const GroupRows own = RowsOfGroup(offsets, group, rows);
    const int64_t column =
        ((BlockIndex() % bands * kWarpSize) + (ThreadIndex() % kWarpSize)) *
        kPack;
    const int count = Remaining(column, width, kPack);
    Pack sum = Splat(0);
    for (int64_t i = ThreadIndex() / kWarpSize; i < own.count;
         i += BlockThreads() / kWarpSize) {
      sum = sum + x.Load(((own.first + i) * width) + column, count);
    }
    sum =
        Map([](float part) { return BlockReduce<Add>(part, kWarpSize); }, sum);
    if (ThreadIndex() < kWarpSize)
      sums.Store((group * width) + column, count, sum);
  });
}

}  // namespace

void AddRoutingKernels(Binders& binders) {
  binders["top_k"] = BindTopK;
  binders["spread"] = BindSpread;
  binders["sort_by_group"] = BindSortByGroup;
  binders["dispatch"] = BindDispatch;
  binders["combine"] = BindCombine;
  binders["combine_grad"] = BindCombineGrad;
  binders["slot_dot"] = BindSlotDot;
  binders["slot_tokens"] = BindSlotTokens;
  binders["select_ids"] = BindSelectIds;
  binders["sequence_mean"] = BindSequenceMean;
  binders["add_grouped"] = BindAddGrouped;
  binders["sum_grouped"] = BindSumGrouped;
}

}  // namespace shardwright::cuda
