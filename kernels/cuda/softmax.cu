// Softmax and cross-entropy, one block to a row. The rows of all the blocks
// that run at once overflow the L2 cache, so each block keeps its own row.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/packs.h"

namespace shardwright::cuda {
namespace {

constexpr int kMaxRowThreads = 512;
// What a thread keeps of a row. A full block then has 160 KiB in registers and
// 96 KiB in shared memory, which is all that every supported GPU can give it.
constexpr int kKeptRegisterBytes = 320;
constexpr int kKeptSharedBytes = 192;

// exp(x), in two instructions where expf takes about ten.
inline __device__ float QuickExp(float x) {
  return Exp2(x * std::numbers::log2e_v<float>);
}
inline __device__ Pack QuickExp(const Pack& x) {
  return Map([](float value) { return QuickExp(value); }, x);
}

struct Exponentials {
  float max;
  float sum;  // Of exp(x - max).
};

// A thread's packs of a row: the first in registers, the next in shared memory,
// and any others where they lie, to be read again. AnyPacks keeps none.
template <typename P>
class KeptRow {
 public:
  using Raw = typename P::Raw;
  static constexpr int kBytes = sizeof(Raw);
  static constexpr int kInRegisters =
      P::kWhole ? kKeptRegisterBytes / kBytes : 0;
  static constexpr int kInShared = P::kWhole ? kKeptSharedBytes / kBytes : 0;

  // Blocks are as small as can keep a row, so that several share a
  // multiprocessor, and one loads while another computes.
  static Grid GridFor(const TensorType& type) {
    const int64_t packs = CeilDiv(type.dim(-1), kPack);
    Grid grid = {type.elements() / type.dim(-1), ThreadsFor(packs),
                 kReduceBytes};
    if constexpr (P::kWhole) {
      grid.threads = static_cast<int>(std::bit_ceil(
          std::clamp<uint64_t>(CeilDiv(packs, kInRegisters + kInShared),
                               kWarpSize, kMaxRowThreads)));
      const auto in_shared = static_cast<int>(std::clamp<int64_t>(
          CeilDiv(packs, grid.threads) - kInRegisters, 0, kInShared));
      // BlockReduce has a float for each thread.
      grid.shared_bytes = grid.threads * (4 + (in_shared * kBytes));
    }
    return grid;
  }

  // The thread that has a column.
  static __device__ int OwnerOf(int64_t column) {
    return static_cast<int>(column / kPack) % BlockThreads();
  }

  // Starts the loads. Only the first `live` of the row's columns count.
  __device__ KeptRow(const P& x, int64_t width, int64_t live)
      : x_(x), begin_(BlockIndex() * width), width_(width), live_(live) {
    if constexpr (P::kWhole) {
      const int most = (kInRegisters + kInShared) * BlockThreads();
      kept_ = (Remaining(0, live / kPack, most) - ThreadIndex() +
               BlockThreads() - 1) /
              BlockThreads();
      const Raw* from = x.At(begin_) + ThreadIndex();
#pragma unroll
      for (int p = 0; p < kInRegisters; ++p) {
        const int offset = p * BlockThreads();
        if (p < kept_) registers_[p] = from[offset];
      }
#pragma unroll 1
      for (int p = kInRegisters; p < kept_; ++p) {
        const int offset = p * BlockThreads();
#pragma unroll
        for (int word = 0; word < P::kWords; word += 4) {
          CopyAsync(Shared(p)->at + word, from[offset].at + word,
                    /*present=*/true);
        }
      }
    }
  }

  // Rescales the sum whenever the maximum rises, so that it can begin before
  // the last load has arrived. Every thread of the block must call it.
  __device__ Exponentials Sum() const {
    float max = -INFINITY;
    float sum = 0;
    const auto add = [&](int64_t /*column*/, const Pack& values) {
      const float before = max;
#pragma unroll
      for (const float value : values.at) max = fmaxf(max, value);
      sum = (sum * QuickExp(before - Shift(max))) +
            Total(QuickExp(values - Shift(max)));
    };
    ForEachKept(add);
#pragma unroll 1
    for (int64_t column = Column(kept_); column < live_; column += Step())
      add(column, Padded(Read(column), column, -INFINITY));
    const float row_max = BlockReduce<Max>(max);
    return {row_max, BlockReduce<Add>(sum * QuickExp(max - Shift(row_max)))};
  }

  // Writes f of each pack to the same row of `y`, which may be x. The columns
  // that do not count get 0.
  template <typename F>
  __device__ void Write(const P& y, const F& f) const {
    ForEachKept([&](int64_t column, const Pack& values) {
      y.Store(begin_ + column, kPack, f(values));
    });
#pragma unroll 1
    for (int64_t column = Column(kept_); column < width_; column += Step()) {
      y.Store(begin_ + column, Remaining(column, width_, kPack),
              Padded(f(Read(column)), column, 0));
    }
  }

 private:
  static __device__ int Step() { return BlockThreads() * kPack; }
  static __device__ int Column(int p) {
    return (p * Step()) + (ThreadIndex() * kPack);
  }
  // No other thread reads it, so it needs no barrier.
  static __device__ Raw* Shared(int p) {
    const int slot = ((p - kInRegisters) * BlockThreads()) + ThreadIndex();
    return reinterpret_cast<Raw*>(SharedFloats() + BlockThreads()) + slot;
  }

  template <typename Visit>
  __device__ void ForEachKept([[maybe_unused]] const Visit& visit) const {
    if constexpr (P::kWhole) {
#pragma unroll
      for (int p = 0; p < kInRegisters; ++p) {
        if (p < kept_) visit(Column(p), P::WidenAnew(registers_[p]));
      }
      WaitForCopies();
#pragma unroll 1
      for (int p = kInRegisters; p < kept_; ++p)
        visit(Column(p), P::Widen(Raw(*Shared(p))));
    }
  }

  __device__ Pack Read(int64_t column) const {
    return column < live_
               ? x_.Load(begin_ + column, Remaining(column, live_, kPack))
               : Pack{};
  }

  __device__ Pack Padded(Pack values, int64_t column, float padding) const {
    const int64_t count = live_ - column;
#pragma unroll
    for (int k = 0; k < kPack; ++k) {
      if (k >= count) values.at[k] = padding;
    }
    return values;
  }

  P x_;
  int64_t begin_;
  int64_t width_;
  int64_t live_;
  int kept_ = 0;
  Raw registers_[kInRegisters > 0 ? kInRegisters : 1] = {};
};

template <typename P>
Bound BindSoftmaxOf(const KernelCall& call) {
  const P x(call.inputs[0]);
  const P y(call.outputs[0]);
  const int64_t width = call.inputs[0].type.dim(-1);
  const bool logarithm = call.op == "log_softmax";
  return BindGrid<kMaxRowThreads>(
      *call.stream, KeptRow<P>::GridFor(call.inputs[0].type), [=] __device__() {
        const KeptRow<P> row(x, width, width);
        const Exponentials e = row.Sum();
        const float factor = logarithm ? logf(e.sum) : 1 / e.sum;
        row.Write(y, [&](const Pack& values) {
          const Pack shifted = values - e.max;
          return logarithm ? shifted - factor : QuickExp(shifted) * factor;
        });
      });
}

// The three ops differ in which of these they have.
template <typename P>
struct CrossEntropy {
  explicit CrossEntropy(const KernelCall& call)
      : logits(call.inputs[0]),
        single_logits(call.inputs[0]),
        targets(call.inputs[1].As<int32_t>()),
        width(call.inputs[0].type.dim(-1)),
        classes(call.attributes.Int("classes")) {
    if (classes == 0) classes = width;
    if (call.op == "cross_entropy") {
      losses = call.outputs[0].As<float>();
      lses = call.outputs[1].As<float>();
      return;
    }
    dlogits = P(call.outputs[0]);
    single_dlogits = Floats(call.outputs[0]);
    dlosses = call.inputs.back().As<float>();
    if (call.op == "cross_entropy_both") {
      losses = call.outputs[1].As<float>();
    } else {
      given_lses = call.inputs[2].As<float>();
    }
  }

  // The thread that has the target's column sees to all that depends on it, so
  // no thread reads what another may overwrite.
  __device__ void operator()() const {
    const int64_t index = BlockIndex();
    const int64_t target = targets[index];
    const int64_t place = (index * width) + target;
    const bool masked = target < 0;
    const bool known = !masked && target < classes;
    const bool owns =
        ThreadIndex() == (known ? KeptRow<P>::OwnerOf(target) : 0);
    const KeptRow<P> row(logits, width, masked ? 0 : classes);
    const float chosen = known && owns ? single_logits[place] : NAN;

    Exponentials e = {0, 1};
    if (given_lses != nullptr) {
      e.max = given_lses[index];
    } else if (!masked) {
      e = row.Sum();
    }
    if (owns && losses != nullptr)
      losses[index] = masked ? 0 : (e.max - chosen) + logf(e.sum);
    if (owns && lses != nullptr) lses[index] = e.max + logf(e.sum);
    if (!dlogits.present()) return;

    const float dloss = dlosses[index];
    const float factor = dloss / e.sum;
    // The target's logit is accessed both by itself and in its pack, in types
    // that differ. These barriers keep the compiler from reordering the two.
    __syncwarp();
    row.Write(dlogits, [&](const Pack& values) {
      return QuickExp(values - e.max) * factor;
    });
    __syncwarp();
    if (known && owns)
      single_dlogits.Set(place,
                         ((QuickExp(chosen - e.max) / e.sum) - 1) * dloss);
  }

  P logits, dlogits;
  Floats single_logits, single_dlogits;
  const int32_t* targets;
  int64_t width;
  int64_t classes;
  const float* given_lses = nullptr;
  const float* dlosses = nullptr;
  float* losses = nullptr;
  float* lses = nullptr;
};

Bound BindSoftmax(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  return WithPacks(x.dtype, HasWholePacks(call, x.dim(-1)),
                   [&]<typename P>(P) { return BindSoftmaxOf<P>(call); });
}

Bound BindCrossEntropy(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  return WithPacks(x.dtype, HasWholePacks(call, x.dim(-1)), [&]<typename P>(P) {
    return BindGrid<kMaxRowThreads>(*call.stream, KeptRow<P>::GridFor(x),
                                    CrossEntropy<P>(call));
  });
}

}  // namespace

void AddSoftmaxKernels(Binders& binders) {
  binders["softmax"] = BindSoftmax;
  binders["log_softmax"] = BindSoftmax;
  binders["cross_entropy"] = BindCrossEntropy;
  binders["cross_entropy_both"] = BindCrossEntropy;
  binders["cross_entropy_grad"] = BindCrossEntropy;
}

}  // namespace shardwright::cuda
