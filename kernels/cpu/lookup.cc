#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "shardwright/ir/nf4.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"

namespace shardwright::cpu {
namespace {

void FillRow(Floats row, float value, int64_t width) {
  for (int64_t i = 0; i < width; ++i) row.Set(i, value);
}

Work BindEmbedding(const KernelCall& call) {
  const Rows table = RowsOf(call.inputs[0]);
  const int64_t limit = RowCount(call.inputs[0]);
  const int64_t width = table.stride;
  const int64_t bytes = width * SizeOf(call.inputs[0].type.dtype);
  const auto* ids = call.inputs[1].As<int32_t>();
  const Rows y = RowsOf(call.outputs[0]);
  const float absent = call.attributes.Bool("masked") ? 0 : NAN;
  return OverRows(RowCount(call.outputs[0]), width, [=](int64_t i) {
    if (ids[i] >= 0 && ids[i] < limit) {
      std::memcpy(y[i].data(), table[ids[i]].data(), bytes);
    } else {
      FillRow(y[i], absent, width);
    }
  });
}

// Each task owns some rows of the table and picks their ids out of all, so a
// row's terms are added in the order of the ids.
Work BindEmbeddingGrad(const KernelCall& call) {
  const bool adds = call.op != "embedding_grad";
  const Rows addend = RowsOf(call.inputs[0]);
  const Rows dy = RowsOf(call.inputs.end()[-2]);
  const int64_t count = call.inputs.back().type.elements();
  const int64_t width = dy.stride;
  const auto* ids = call.inputs.back().As<int32_t>();
  const Rows table = RowsOf(call.outputs[0]);
  const int64_t rows = RowCount(call.outputs[0]);
  const int64_t piece = std::max(CeilDiv(kGrain, width),
                                 CeilDiv(rows, int64_t{4} * ThreadsOf(call)));
  return [=](ThreadPool& pool) {
    return ForEachPiece(pool, rows, piece, [&](int64_t start, int64_t size) {
      if (!adds) {
        std::fill_n(table[start].f32(), size * width, 0.0F);
      } else if (addend[0].data() != table[0].data()) {
        std::copy_n(addend[start].f32(), size * width, table[start].f32());
      }
      for (int64_t i = 0; i < count; ++i) {
        if (ids[i] >= start && ids[i] < start + size) {
          ElementLoops::Get().accumulate(dy[i], table[ids[i]], width);
        }
      }
    });
  };
}

// The operands that all the cross-entropy ops begin with.
class Logits {
 public:
  struct Loss {
    float loss = 0;
    float lse = 0;
  };

  explicit Logits(const KernelCall& call)
      : logits_(RowsOf(call.inputs[0])),
        rows_(RowCount(call.inputs[0])),
        classes_(call.attributes.Int("classes")),
        targets_(call.inputs[1].As<int32_t>()) {
    if (classes_ == 0) classes_ = logits_.stride;
  }

  template <typename Body>
  Work ForEachRow(Body body) const {
    return OverRows(rows_, classes_, body);
  }

  Loss LossOf(int64_t row) const {
    const int64_t target = targets_[row];
    if (target < 0) return {};
    const auto [peak, log_sum] =
        RowLoops::Get().partition(logits_[row], classes_);
    const float chosen = target < classes_ ? logits_[row].Get(target) : NAN;
    return {(peak - chosen) + log_sum, peak + log_sum};
  }

  void WriteGradient(int64_t row, float lse, float dloss, Floats dx) const {
    const int64_t target = targets_[row];
    const int64_t live = target < 0 ? 0 : classes_;
    FillRow(dx + live, 0, logits_.stride - live);
    if (target < 0) return;
    // Read first, since dx may overwrite the logits.
    const float chosen = target < classes_ ? logits_[row].Get(target) : 0;
    RowLoops::Get().softmax(logits_[row], {.peak = lse}, dloss, dx, classes_);
    if (target < classes_) dx.Set(target, dloss * std::expm1(chosen - lse));
  }

 private:
  Rows logits_;
  int64_t rows_;
  int64_t classes_;
  const int32_t* targets_;
};

Work BindCrossEntropy(const KernelCall& call) {
  const Logits logits(call);
  auto* loss = call.outputs[0].As<float>();
  auto* lse = call.outputs[1].As<float>();
  return logits.ForEachRow([=](int64_t i) {
    const Logits::Loss row = logits.LossOf(i);
    loss[i] = row.loss;
    lse[i] = row.lse;
  });
}

Work BindCrossEntropyGrad(const KernelCall& call) {
  const Logits logits(call);
  const auto* lse = call.inputs[2].As<float>();
  const auto* dloss = call.inputs[3].As<float>();
  const Rows dx = RowsOf(call.outputs[0]);
  return logits.ForEachRow(
      [=](int64_t i) { logits.WriteGradient(i, lse[i], dloss[i], dx[i]); });
}

Work BindCrossEntropyBoth(const KernelCall& call) {
  const Logits logits(call);
  const auto* dloss = call.inputs[2].As<float>();
  const Rows dx = RowsOf(call.outputs[0]);
  auto* loss = call.outputs[1].As<float>();
  return logits.ForEachRow([=](int64_t i) {
    const Logits::Loss row = logits.LossOf(i);
    loss[i] = row.loss;
    logits.WriteGradient(i, row.lse, dloss[i], dx[i]);
  });
}

Work BindWidenNf4(const KernelCall& call) {
  static_assert(kGrain % nf4::kBlockElements == 0);
  const void* words = call.inputs[0].data;
  const Floats y = FloatsOf(call.outputs[0]);
  const nf4::Layout layout{call.outputs[0].type.elements()};
  return OverElements(layout.elements, [=](int64_t start, int64_t size) {
    constexpr int64_t kPiece = 16 * nf4::kBlockElements;
    const nf4::Parts parts = nf4::Parts::Of(words, layout);
    alignas(64) std::array<float, kPiece> piece;
    for (int64_t first = start; first < start + size; first += kPiece) {
      const int64_t count = std::min(kPiece, start + size - first);
      for (int64_t i = 0; i < count; i += nf4::kBlockElements)
        parts.Widen((first + i) / nf4::kBlockElements, &piece[i]);
      ElementLoops::Get().convert(piece.data(), y + first, count);
    }
  });
}

}  // namespace

void AddLookupKernels(Binders& binders) {
  binders["cross_entropy"] = BindCrossEntropy;
  binders["cross_entropy_both"] = BindCrossEntropyBoth;
  binders["cross_entropy_grad"] = BindCrossEntropyGrad;
  binders["embedding"] = BindEmbedding;
  binders["embedding_grad"] = BindEmbeddingGrad;
  binders["embedding_grad_add"] = BindEmbeddingGrad;
  binders["embedding_grad_plus"] = BindEmbeddingGrad;
  binders["widen_nf4"] = BindWidenNf4;
}

}  // namespace shardwright::cpu
