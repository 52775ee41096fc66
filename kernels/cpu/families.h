// The kernel families, which mirror ir/ops/, and what they share.

#ifndef SHARDWRIGHT_KERNELS_CPU_FAMILIES_H_
#define SHARDWRIGHT_KERNELS_CPU_FAMILIES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/base/integer.h"
#include "shardwright/kernels/cpu/simd/floats.h"
#include "shardwright/runtime/cpu/thread_pool.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cpu {

// A bound call. It runs on the stream's thread, and allocates nothing.
using Work = std::function<absl::Status(ThreadPool&)>;
using Binder = std::function<absl::StatusOr<Work>(const KernelCall&)>;
using Binders = std::map<std::string, Binder>;

void AddAttentionKernels(Binders& binders);
void AddCausalConvKernels(Binders& binders);
void AddChainKernels(Binders& binders);
void AddDeltaRuleKernels(Binders& binders);
void AddElementwiseKernels(Binders& binders);
void AddFp8CastKernels(Binders& binders);
void AddFp8MatmulKernels(Binders& binders);  // It needs the matmul's.
void AddGroupedMatmulKernels(Binders& binders);
void AddJoinedKernels(Binders& binders);
void AddKvCacheKernels(Binders& binders);
void AddLayoutKernels(Binders& binders);
void AddLookupKernels(Binders& binders);
void AddMatmulKernels(Binders& binders);
void AddMatvecKernels(Binders& binders);
void AddNormalizationKernels(Binders& binders);
void AddReductionKernels(Binders& binders);
void AddRotaryKernels(Binders& binders);
void AddRoutingKernels(Binders& binders);
void AddUpdateKernels(Binders& binders);

// About as many elements as make a task worth handing to another thread.
inline constexpr int64_t kGrain = 16384;

inline Floats FloatsOf(const Buffer& buffer) {
  return {buffer.data, buffer.type.dtype};
}

// The runs along the last axis.
inline Rows RowsOf(const Buffer& buffer) {
  return {FloatsOf(buffer), buffer.type.dim(-1)};
}

inline int64_t RowCount(const Buffer& buffer) {
  return buffer.type.elements() / buffer.type.dim(-1);
}

inline float FloatAttribute(const KernelCall& call, std::string_view name) {
  return static_cast<float>(call.attributes.Float(name));
}

// The threads of the call's stream.
int ThreadsOf(const KernelCall& call);

// Fails if the op's `workspace` rule gave fewer bytes than its kernel uses.
absl::Status CheckWorkspace(const KernelCall& call, int64_t bytes);

// Calls body(start, size) across the pool, on pieces of [0, count) that are
// `piece` long.
template <typename Body>
absl::Status ForEachPiece(ThreadPool& pool, int64_t count, int64_t piece,
                          const Body& body) {
  pool.Run(CeilDiv(count, piece), [&](int64_t task, int /*thread*/) {
    body(task * piece, std::min(piece, count - (task * piece)));
  });
  return absl::OkStatus();
}

// Work that calls body(start, size) on pieces of `count` elements.
template <typename Body>
Work OverElements(int64_t count, const Body& body) {
  return
      [=](ThreadPool& pool) { return ForEachPiece(pool, count, kGrain, body); };
}

// Work that calls body(row) for each of `rows` rows of `width` elements.
template <typename Body>
Work OverRows(int64_t rows, int64_t width, const Body& body) {
  return [=](ThreadPool& pool) {
    return ForEachPiece(pool, rows, CeilDiv(kGrain, width),
                        [&](int64_t start, int64_t size) {
                          for (int64_t row = start; row < start + size; ++row)
                            body(row);
                        });
  };
}

// Work that does `first`, then `second`.
Work InTurn(Work first, Work second);

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_FAMILIES_H_
