#include "shardwright/kernels/cpu/library.h"

#include <array>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/parts/parts.h"
#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/runtime/custom_kernels.h"

namespace shardwright::cpu {
namespace {

absl::StatusOr<Work> BindCustom(const KernelCall& call) {
  const CustomKernels* kernels = FindCustomKernels(call.op);
  if (kernels == nullptr)
    return Internal("there is no CPU kernel for ", call.op);
  if (!kernels->cpu) {
    return Invalid(
        "the op was registered with no CPU kernel, and the plan runs it on the "
        "CPU");
  }
  return [call, kernels](ThreadPool& pool) {
    return WithContext(
        kernels->cpu(call,
                     [&pool](int64_t count, const auto& task) {
                       pool.Run(count,
                                [&](int64_t i, int /*thread*/) { task(i); });
                     }),
        call.op);
  };
}

absl::StatusOr<Work> BindParts(const Binders& binders, const KernelCall& call) {
  Work all;
  for (const KernelCall& part : PartsOf(call)) {
    SW_ASSIGN_OR_RETURN(Work work, binders.at(part.op)(part));
    all = all ? InTurn(std::move(all), std::move(work)) : std::move(work);
  }
  return all;
}

class CpuKernelLibrary : public KernelLibrary {
 public:
  CpuKernelLibrary() {
    for (const auto add :
         {AddAttentionKernels, AddCausalConvKernels, AddChainKernels,
          AddDeltaRuleKernels, AddElementwiseKernels, AddGroupedMatmulKernels,
          AddJoinedKernels, AddKvCacheKernels, AddLayoutKernels,
          AddLookupKernels, AddMatmulKernels, AddMatvecKernels,
          AddNormalizationKernels, AddReductionKernels, AddRotaryKernels,
          AddRoutingKernels, AddUpdateKernels}) {
      add(binders_);
    }
    AddFp8CastKernels(binders_);
    AddFp8MatmulKernels(binders_);
    for (const char* op : kOpsWithParts)
      binders_[op] = std::bind_front(BindParts, std::cref(binders_));
  }

  absl::StatusOr<Kernel> Bind(const KernelCall& call) override {
    const auto binder = binders_.find(call.op);
    SW_ASSIGN_OR_RETURN(Work work, binder == binders_.end()
                                       ? BindCustom(call)
                                       : binder->second(call));
    return [stream = static_cast<CpuStream*>(call.stream),
            bound = std::make_shared<const Work>(std::move(work))] {
      // A reference fits inside the task, where a copy would allocate.
      stream->Enqueue(std::cref(*bound));
      return absl::OkStatus();
    };
  }

  absl::Status Sum(Stream& stream, DType dtype, void* to,
                   std::span<const void* const> from, int64_t count) override {
    if (!IsFloat(dtype) || from.empty()) {
      return Internal("cannot sum ", from.size(), " operands of ", Name(dtype));
    }
    std::vector<Floats> terms;
    terms.reserve(from.size());
    for (const void* term : from) {
      terms.emplace_back(const_cast<void*>(term), dtype);
    }
    static_cast<CpuStream&>(stream).Enqueue(
        [=, terms = std::move(terms)](ThreadPool& pool) {
          return SumInOrder(pool, terms, {to, dtype}, count);
        });
    return absl::OkStatus();
  }

 private:
  static absl::Status SumInOrder(ThreadPool& pool,
                                 std::span<const Floats> terms, Floats to,
                                 int64_t count) {
    constexpr int64_t kPiece = 4096;
    const ElementLoops& loops = ElementLoops::Get();
    return ForEachPiece(pool, count, kPiece, [&](int64_t start, int64_t size) {
      alignas(64) std::array<float, kPiece> total;
      loops.convert(terms[0] + start, total.data(), size);
      for (const Floats term : terms.subspan(1)) {
        loops.accumulate(term + start, total.data(), size);
      }
      loops.convert(total.data(), to + start, size);
    });
  }

  Binders binders_;
};

}  // namespace

std::unique_ptr<KernelLibrary> MakeKernelLibrary() {
  return std::make_unique<CpuKernelLibrary>();
}

}  // namespace shardwright::cpu
