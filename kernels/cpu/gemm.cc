#include "shardwright/kernels/cpu/gemm.h"

#include <array>
#include <mutex>
#include <string_view>

#include "oneapi/dnnl/dnnl.h"
#include "oneapi/dnnl/dnnl_debug.h"
#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/avx2_gemm.h"
#include "shardwright/kernels/cpu/processor.h"

// From <omp.h>, which only the compiler that owns it can parse.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);
// NOLINTEND(readability-identifier-naming)

namespace shardwright::cpu {
namespace {

// In the order of Run's operands.
constexpr std::array kArguments = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST,
                                   DNNL_ARG_BIAS, DNNL_ARG_SCRATCHPAD};

// While it lives, oneDNN plans for and uses this thread alone.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

absl::Status Check(dnnl_status_t status) {
  if (status == dnnl_success) return absl::OkStatus();
  return Internal("oneDNN's matmul failed: ", dnnl_status2str(status));
}

// Calls create(&object, arguments...), and owns the object.
template <typename T, typename Create, typename... Arguments>
absl::StatusOr<std::shared_ptr<T>> Make(dnnl_status_t (*destroy)(T*),
                                        Create create, Arguments... arguments) {
  T* object = nullptr;
  SW_RETURN_IF_ERROR(Check(create(&object, arguments...)));
  return std::shared_ptr<T>(object, destroy);
}

// Null if there is none, which every call that takes it reports. It is never
// destroyed, since oneDNN's cache of primitives refers to it until exit.
dnnl_engine_t Engine() {
  static dnnl_engine* const shared = [] {
    dnnl_engine_t engine = nullptr;
    dnnl_engine_create(&engine, dnnl_cpu, 0);
    return engine;
  }();
  return shared;
}

absl::StatusOr<std::shared_ptr<dnnl_memory_desc>> Describe(
    int64_t rows, int64_t columns, const Gemm::Layout& layout) {
  const dnnl_dims_t sizes = {rows, columns};
  const dnnl_dims_t strides = {layout.Offset(1, 0), layout.Offset(0, 1)};
  return Make(dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_strides, 2,
              sizes, layout.narrow ? dnnl_bf16 : dnnl_f32, strides);
}

absl::StatusOr<std::shared_ptr<dnnl_primitive_attr>> Options(bool accumulate) {
  SW_ASSIGN_OR_RETURN(auto options, Make(dnnl_primitive_attr_destroy,
                                         dnnl_primitive_attr_create));
  SW_RETURN_IF_ERROR(Check(dnnl_primitive_attr_set_scratchpad_mode(
      options.get(), dnnl_scratchpad_mode_user)));
  // Overrides ONEDNN_DEFAULT_FPMATH_MODE, which could round fp32 operands.
  SW_RETURN_IF_ERROR(Check(dnnl_primitive_attr_set_fpmath_mode(
      options.get(), dnnl_fpmath_mode_strict)));
  if (accumulate) {
    SW_ASSIGN_OR_RETURN(const auto after,
                        Make(dnnl_post_ops_destroy, dnnl_post_ops_create));
    SW_RETURN_IF_ERROR(Check(
        dnnl_post_ops_append_sum(after.get(), 1, 0, dnnl_data_type_undef)));
    SW_RETURN_IF_ERROR(
        Check(dnnl_primitive_attr_set_post_ops(options.get(), after.get())));
  }
  return options;
}

absl::StatusOr<std::shared_ptr<dnnl_primitive_desc>> Choose(
    const Gemm::Problem& p) {
  SW_ASSIGN_OR_RETURN(const auto a, Describe(p.m, p.k, p.a));
  SW_ASSIGN_OR_RETURN(const auto b, Describe(p.k, p.n, p.b));
  SW_ASSIGN_OR_RETURN(const auto c, Describe(p.m, p.n, p.c));
  SW_ASSIGN_OR_RETURN(const auto bias, Describe(1, p.n, {p.c.narrow, p.n}));
  SW_ASSIGN_OR_RETURN(const auto options, Options(p.accumulate));
  SW_ASSIGN_OR_RETURN(
      auto choice,
      Make(dnnl_primitive_desc_destroy, dnnl_matmul_primitive_desc_create,
           Engine(), a.get(), b.get(), p.bias ? bias.get() : nullptr, c.get(),
           options.get()));
  const char* name = "";
  SW_RETURN_IF_ERROR(Check(dnnl_primitive_desc_query(
      choice.get(), dnnl_query_impl_info_str, 0, static_cast<void*>(&name))));
  // The others emulate bf16, more slowly than widening it first.
  if (p.a.narrow && !std::string_view(name).starts_with("brg")) {
    return Internal("oneDNN has no native bf16 matmul here, only ", name);
  }
  return choice;
}

}  // namespace

absl::StatusOr<Gemm> Gemm::Create(const Problem& problem, int threads) {
  // oneDNN would try each of its kernels before it said so, which is slow.
  if (problem.a.narrow && !HasBf16Dots() && !HasBf16Loads())
    return absl::UnimplementedError(
        "this processor has no instructions for bf16");
  // Ranks bind the same products at once, and share them through oneDNN's
  // cache. Taking turns costs little, and orders that in a way ThreadSanitizer
  // can see.
  static auto* const turn = new std::mutex;
  const std::scoped_lock lock(*turn);
  Gemm gemm;
  if (!problem.a.narrow && !problem.c.narrow && HasAvx2() && !HasAvx512()) {
    gemm.for_avx2_ = problem;
    gemm.scratch_bytes_ = Avx2GemmScratchBytes(problem);
    return gemm;
  }
  const OneThread one_thread;
  SW_ASSIGN_OR_RETURN(const auto choice, Choose(problem));
  const auto operand = [&](int argument) {
    return dnnl_primitive_desc_query_md(choice.get(), dnnl_query_exec_arg_md,
                                        argument);
  };
  gemm.scratch_bytes_ = static_cast<int64_t>(
      dnnl_memory_desc_get_size(operand(DNNL_ARG_SCRATCHPAD)));
  SW_ASSIGN_OR_RETURN(
      gemm.primitive_,
      Make(dnnl_primitive_destroy, dnnl_primitive_create, choice.get()));
  gemm.handles_.resize(threads);
  for (Handles& handles : gemm.handles_) {
    SW_ASSIGN_OR_RETURN(handles.stream,
                        Make(dnnl_stream_destroy, dnnl_stream_create, Engine(),
                             dnnl_stream_default_flags));
    for (const int argument : kArguments) {
      SW_ASSIGN_OR_RETURN(handles.memories.emplace_back(),
                          Make(dnnl_memory_destroy, dnnl_memory_create,
                               operand(argument), Engine(), nullptr));
    }
  }
  return gemm;
}

absl::Status Gemm::Run(int thread, void* a, void* b, void* c, void* bias,
                       std::byte* scratch) const {
  if (for_avx2_) {
    Avx2Gemm(*for_avx2_, static_cast<float*>(a), static_cast<float*>(b),
             static_cast<float*>(c), static_cast<float*>(bias), scratch);
    return absl::OkStatus();
  }
  const OneThread one_thread;
  const Handles& handles = handles_[thread];
  const std::array<void*, kArguments.size()> addresses = {a, b, c, bias,
                                                          scratch};
  std::array<dnnl_exec_arg_t, kArguments.size()> arguments{};
  for (size_t i = 0; i < arguments.size(); ++i) {
    arguments[i] = {kArguments[i], handles.memories[i].get()};
    SW_RETURN_IF_ERROR(
        Check(dnnl_memory_set_data_handle(arguments[i].memory, addresses[i])));
  }
  return Check(dnnl_primitive_execute(primitive_.get(), handles.stream.get(),
                                      arguments.size(), arguments.data()));
}

}  // namespace shardwright::cpu
