// The gradient of an embedding. The tokens are sorted by id, so that the terms
// of each row of the table lie together, in token order. Every sum then has one
// writer and a fixed order, and needs no atomics.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/packs.h"

namespace shardwright::cuda {
namespace {

// A row of the table in the upper half, and a token in the lower. No two tokens
// have the same key.
using TokenKey = uint64_t;
constexpr int64_t kNoRow = UINT32_MAX;  // For an id that is out of range.
constexpr TokenKey kNoToken = UINT64_MAX;

constexpr TokenKey KeyOf(int64_t row, int64_t token) {
  return (static_cast<uint64_t>(row) << 32) | static_cast<uint64_t>(token);
}
constexpr int64_t RowOf(TokenKey key) {
  return static_cast<int64_t>(key >> 32);
}
constexpr int64_t TokenOf(TokenKey key) {
  return static_cast<int64_t>(key & UINT32_MAX);
}

struct SortedKeys {
  // How many of them are below `key`.
  __device__ int64_t Rank(TokenKey key) const {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (keys[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  __device__ int64_t RowAt(int64_t i) const {
    return i >= 0 && i < count ? RowOf(keys[i]) : kNoRow;
  }

  const TokenKey* keys;
  int64_t count;
};

// A block sorts `run` keys in shared memory, by Batcher's bitonic network.
Bound BindSortRuns(Stream& stream, const Buffer& operand, int64_t rows, int run,
                   TokenKey* to) {
  const int32_t* ids = operand.As<int32_t>();
  const int64_t tokens = operand.type.elements();
  return BindGrid(
      stream,
      {.blocks = CeilDiv(tokens, run),
       .threads = ThreadsFor(run),
       .shared_bytes = run * static_cast<int>(sizeof(TokenKey))},
      [=] __device__() {
        auto* keys = reinterpret_cast<TokenKey*>(SharedFloats());
        const int64_t first = BlockIndex() * run;
        const int count = Remaining(first, tokens, run);
        for (int i = ThreadIndex(); i < run; i += BlockThreads()) {
          keys[i] = kNoToken;
          if (i >= count) continue;
          const int64_t id = ids[first + i];
          keys[i] = KeyOf(id >= 0 && id < rows ? id : kNoRow, first + i);
        }
        for (int size = 2; size <= run; size *= 2) {
          for (int gap = size / 2; gap > 0; gap /= 2) {
            __syncthreads();
            for (int n = ThreadIndex(); n < run / 2; n += BlockThreads()) {
              const int i = (2 * n) - (n & (gap - 1));
              const TokenKey low = keys[i];
              const TokenKey high = keys[i + gap];
              if ((low > high) != ((i & size) == 0)) continue;
              keys[i] = high;
              keys[i + gap] = low;
            }
          }
        }
        __syncthreads();
        for (int i = ThreadIndex(); i < count; i += BlockThreads())
          to[first + i] = keys[i];
      });
}

// A key's place is the sum of its ranks in all the runs.
Bound BindMergeRuns(Stream& stream, const TokenKey* runs, int64_t tokens,
                    int run, TokenKey* to) {
  return BindEach(stream, tokens, [=] __device__(int64_t i) {
    const TokenKey key = runs[i];
    int64_t place = 0;
    for (int64_t first = 0; first < tokens; first += run)
      place +=
          SortedKeys{runs + first, Remaining(first, tokens, run)}.Rank(key);
    to[place] = key;
  });
}

// The sorted tokens are cut into spans of one length, so that a frequent id
// does not leave one thread with most of the work. A span begins the rows whose
// first token it has. What it has of an earlier span's row goes to its carry.
template <typename Wide>
struct TableSums {
  int64_t spans() const { return CeilDiv(sorted.count, span); }

  SortedKeys sorted;
  int64_t span;
  int64_t width;
  int64_t packs;  // Of a row.
  Wide addend, table, carries;
};

// A warp writes a row that no token names.
template <typename Wide>
Bound BindUnnamedRows(Stream& stream, TableSums<Wide> s, int64_t rows) {
  return BindEach(stream, rows * kWarpSize, [=] __device__(int64_t n) {
    const int64_t row = n / kWarpSize;
    if (s.sorted.RowAt(s.sorted.Rank(KeyOf(row, 0))) == row) return;
    for (int64_t pack = n % kWarpSize; pack < s.packs; pack += kWarpSize) {
      const int64_t i = (row * s.width) + (pack * kPack);
      const int count = Remaining(pack * kPack, s.width, kPack);
      s.table.Store(i, count,
                    s.addend.present() ? s.addend.Load(i, count) : Pack{});
    }
  });
}

// A thread has one pack of each token of a span.
template <typename P, typename Wide>
Bound BindSpanSums(Stream& stream, TableSums<Wide> s, P dy) {
  constexpr int kAtOnce = P::kWhole ? 4 : 1;
  return BindEach(stream, s.spans() * s.packs, [=] __device__(int64_t n) {
    const int64_t first = n / s.packs * s.span;
    const int64_t end =
        first + s.span < s.sorted.count ? first + s.span : s.sorted.count;
    const int64_t column = n % s.packs * kPack;
    const int count = Remaining(column, s.width, kPack);

    int64_t row = s.sorted.RowAt(first - 1);
    Pack sum = {};
    Wide to = s.sorted.RowAt(first) == row ? s.carries : Wide();
    int64_t place = (n / s.packs * s.width) + column;
#pragma unroll 1
    for (int64_t at = first; at < end; at += kAtOnce) {
      TokenKey keys[kAtOnce];
      typename P::Raw terms[kAtOnce] = {};
      typename Wide::Raw addends[kAtOnce] = {};
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k)
        keys[k] = at + k < end ? s.sorted.keys[at + k] : kNoToken;
      int64_t before = row;
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const int64_t own = RowOf(keys[k]);
        if (own != kNoRow)
          terms[k] = dy.Fetch((TokenOf(keys[k]) * s.width) + column, count);
        if (own != kNoRow && own != before && s.addend.present())
          addends[k] = s.addend.Fetch((own * s.width) + column, count);
        before = own;
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const int64_t own = RowOf(keys[k]);
        if (own == kNoRow) continue;
        if (own != row) {
          if (to.present()) to.Store(place, count, sum);
          row = own;
          sum = Wide::Widen(addends[k]);
          to = s.table;
          place = (row * s.width) + column;
        }
        sum = sum + P::Widen(terms[k]);
      }
    }
    if (to.present()) to.Store(place, count, sum);
  });
}

// If a span begins a row that runs on, its threads add the later spans'
// carries.
template <typename Wide>
Bound BindCarries(Stream& stream, TableSums<Wide> s) {
  return BindEach(stream, s.spans() * s.packs, [=] __device__(int64_t n) {
    const int64_t own = n / s.packs;
    const int64_t end = (own + 1) * s.span;
    const int64_t row = s.sorted.RowAt(end);
    if (row == kNoRow || s.sorted.RowAt(end - 1) != row ||
        s.sorted.RowAt(end - s.span - 1) == row) {
      return;
    }
    const int64_t last = (s.sorted.Rank(KeyOf(row + 1, 0)) - 1) / s.span;
    const int64_t column = n % s.packs * kPack;
    const int count = Remaining(column, s.width, kPack);
    Pack sum = s.table.Load((row * s.width) + column, count);
#pragma unroll 4
    for (int64_t span = own + 1; span <= last; ++span)
      sum = sum + s.carries.Load((span * s.width) + column, count);
    s.table.Store((row * s.width) + column, count, sum);
  });
}

// The workspace has the keys twice, and then as many carries as fit. The forms
// with an addend have it in front.
template <typename P>
Bound BindEmbeddingGradOf(const KernelCall& call) {
  using Wide = WidePacks<P>;
  constexpr int64_t kLongestRun = 2048;
  Stream& stream = *call.stream;
  const Buffer& table = call.outputs[0];
  const int64_t rows = table.type.dim(0);
  const int64_t width = table.type.dim(1);
  const int64_t tokens = call.inputs.back().type.elements();
  const int64_t key_bytes = 2 * tokens * int64_t{sizeof(TokenKey)};
  const int64_t spans = (std::ssize(call.workspace) - key_bytes) / (4 * width);
  if (spans < 1) return Internal("the workspace of ", call.op, " is too small");
  if (std::max(tokens, rows) >= kNoRow)
    return Invalid("an embedding needs fewer than 2^32 tokens and rows");

  auto* keys = reinterpret_cast<TokenKey*>(call.workspace.data());
  const auto run = static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::min(tokens, kLongestRun))));
  std::vector<Bound> steps = {
      BindSortRuns(stream, call.inputs.back(), rows, run, keys)};
  if (tokens > run) {
    steps.push_back(BindMergeRuns(stream, keys, tokens, run, keys + tokens));
    keys += tokens;
  }
  const bool adds = call.op != "embedding_grad";
  const TableSums<Wide> sums = {
      .sorted = {keys, tokens},
      .span = CeilDiv(tokens, spans),
      .width = width,
      .packs = CeilDiv(width, kPack),
      .addend = adds ? Wide(call.inputs[0]) : Wide(),
      .table = Wide(table),
      .carries = Wide(Buffer{{DType::kF32}, &call.workspace[key_bytes]})};
  if (!adds || call.inputs[0].data != table.data)
    steps.push_back(BindUnnamedRows(stream, sums, rows));
  steps.push_back(BindSpanSums(stream, sums, P(call.inputs.end()[-2])));
  if (sums.spans() > 1) steps.push_back(BindCarries(stream, sums));
  return InSequence(std::move(steps));
}

Bound BindEmbeddingGrad(const KernelCall& call) {
  const TensorType& dy = call.inputs.end()[-2].type;
  return WithPacks(dy.dtype, HasWholePacks(call, dy.dim(-1)),
                   [&]<typename P>(P) { return BindEmbeddingGradOf<P>(call); });
}

}  // namespace

void AddEmbeddingGradKernels(Binders& binders) {
  binders["embedding_grad"] = BindEmbeddingGrad;
  binders["embedding_grad_add"] = BindEmbeddingGrad;
  binders["embedding_grad_plus"] = BindEmbeddingGrad;
}

}  // namespace shardwright::cuda
