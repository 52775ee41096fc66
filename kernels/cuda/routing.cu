// Kernels that send tokens to experts and back. Each result has one writer, so
// none needs atomics.

#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cuda {
namespace {

// A row has one score for each expert, so one thread is enough for it.
Bound BindTopK(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const Floats values(call.outputs[0]);
  auto* ids = call.outputs[1].As<int32_t>();
  const int64_t width = call.inputs[0].type.dim(-1);
  const int64_t rows = call.inputs[0].type.elements() / width;
  const int64_t k = call.attributes.Int("k");
  return BindEach(*call.stream, rows, [=] __device__(int64_t row) {
    const auto value = [&](int64_t id) { return x[(row * width) + id]; };
    Candidate chosen;
    for (int64_t i = row * k; i < (row + 1) * k; ++i) {
      chosen = NextInRank(chosen, width, value);
      values.Set(i, chosen.value);
      ids[i] = chosen.id;
    }
  });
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

// A block owns a group, and each of its warps a run of the ids. The warps count
// their runs, learn from each other where their slots begin, and hand them out.
class SortByGroup {
 public:
  static constexpr int kWarps = kMaxBlockThreads / kWarpSize;

  // Of the ids in one warp's run.
  struct Counts {
    int32_t lower;  // In the groups before the block's.
    int32_t own;
  };

  explicit SortByGroup(const KernelCall& call)
      : ids_(call.inputs[0].As<int32_t>()),
        slots_(call.outputs[0].As<int32_t>()),
        offsets_(call.outputs[1].As<int32_t>()),
        count_(call.inputs[0].type.elements()),
        groups_(call.attributes.Int("groups")),
        run_(RoundUp(CeilDiv(count_, kWarps), kWarpSize)) {}

  __device__ void operator()() const {
    const int64_t group = BlockIndex();
    const int warp = ThreadIndex() / kWarpSize;
    const int lane = ThreadIndex() % kWarpSize;
    const int64_t begin = (warp * run_) + lane;
    const int64_t end = (warp + 1) * run_;

    Counts counts = {};
    for (int64_t i = begin; i < end; i += kWarpSize) {
      const int64_t found = GroupAt(i);
      counts.lower += __popc(__ballot_sync(kAllLanes, found < group));
      counts.own += __popc(__ballot_sync(kAllLanes, found == group));
    }
    auto* shared = reinterpret_cast<Counts*>(SharedFloats());
    if (lane == 0) shared[warp] = counts;
    __syncthreads();

    int32_t slot = 0;
    for (int i = 0; i < kWarps; ++i) {
      slot += shared[i].lower + (i < warp ? shared[i].own : 0);
    }
    if (ThreadIndex() == 0) {
      offsets_[group] = slot;
      if (group == 0) offsets_[groups_] = static_cast<int32_t>(count_);
    }
    for (int64_t i = begin; i < end; i += kWarpSize) {
      const bool own = GroupAt(i) == group;
      const unsigned hits = __ballot_sync(kAllLanes, own);
      if (own) slots_[i] = slot + __popc(hits & ((1U << lane) - 1));
      slot += __popc(hits);
    }
  }

 private:
  // Past the end of the ids, a group that no block counts.
  __device__ int64_t GroupAt(int64_t i) const {
    return i < count_ ? NearestGroup(ids_[i], groups_) : groups_;
  }

  const int32_t* ids_;
  int32_t* slots_;
  int32_t* offsets_;
  int64_t count_;
  int64_t groups_;
  int64_t run_;
};

Bound BindSortByGroup(const KernelCall& call) {
  constexpr int kBytes = SortByGroup::kWarps * sizeof(SortByGroup::Counts);
  return BindGrid(
      *call.stream,
      {.blocks = call.attributes.Int("groups"), .shared_bytes = kBytes},
      SortByGroup(call));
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
          if (!slots.InRange(choice)) continue;
          rows.Store((slots.row[choice] * width) + column, count,
                     values * weights[choice]);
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
                  : Splat(NAN);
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
      if (ThreadIndex() == 0) dots[first + j] = has_row(j) ? sum : NAN;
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
  binders["sequence_mean"] = BindSequenceMean;
}

}  // namespace shardwright::cuda
