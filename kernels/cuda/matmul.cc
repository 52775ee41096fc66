// Matrix products through cuBLASLt. It is column-major, and so sees each of our
// matrices as its transpose: we ask it for c^T = b^T a^T.

#include "shardwright/kernels/cuda/matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/cublas_lt.h"
#include "shardwright/kernels/products.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// The largest power of two, up to 256, that divides the address of every
// column of every matrix in `buffer`.
uint32_t AlignmentOf(const Buffer& buffer) {
  const uint64_t row_bytes = buffer.type.dim(-1) * SizeOf(buffer.type.dtype);
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(buffer.data) |
                                row_bytes | 256U);
}

cudaDataType TypeOf(DType dtype) {
  if (dtype == DType::kF16) return CUDA_R_16F;
  return dtype == DType::kBF16 ? CUDA_R_16BF : CUDA_R_32F;
}

// A cuBLASLt handle, and the descriptors that it works with.
class Context {
 public:
  explicit Context(const CublasLt* lt) : lt_(lt) {}

  absl::Status Open(int gpu) {
    SW_RETURN_IF_ERROR(SelectGpu(gpu));
    SW_ASSIGN_OR_RETURN(handle_,
                        Create(lt_->cublasLtCreate, lt_->cublasLtDestroy));
    return absl::OkStatus();
  }

  // One launch. An activation must be gelu_tanh.
  Bound Bind(const ProductCall& p, const KernelCall& call) const {
    const Buffer& c = p.addend ? *p.addend : p.c;
    const Buffer& d = p.activated ? *p.activated : p.c;
    CudaStream* stream = &CudaStream::From(*call.stream);
    SW_RETURN_IF_ERROR(stream->Select());
    SW_ASSIGN_OR_RETURN(const auto operation, Operation(p));
    SW_ASSIGN_OR_RETURN(const auto a_layout, Layout(p.a.type));
    SW_ASSIGN_OR_RETURN(const auto b_layout, Layout(p.b.type));
    SW_ASSIGN_OR_RETURN(const auto c_layout, Layout(p.c.type));
    // A bias has no alignment of its own, and is read as the result is written.
    const uint32_t last =
        std::min(AlignmentOf(d), AlignmentOf(p.bias.value_or(d)));
    SW_ASSIGN_OR_RETURN(
        const auto preference,
        Preference({AlignmentOf(p.b), AlignmentOf(p.a), AlignmentOf(c), last},
                   call.workspace.size()));
    cublasLtMatmulHeuristicResult_t best = {};
    int found = 0;
    const cublasStatus_t status = lt_->cublasLtMatmulAlgoGetHeuristic(
        handle_.get(), operation.get(), b_layout.get(), a_layout.get(),
        c_layout.get(), c_layout.get(), preference.get(), 1, &best, &found);
    if (status != CUBLAS_STATUS_SUCCESS || found == 0) {
      return Internal("cuBLASLt has no algorithm for ", ToString(p.a.type),
                      " by ", ToString(p.b.type), " giving ", ToString(c.type),
                      ": ", lt_->cublasLtGetStatusString(status));
    }
    Kernel kernel([=, *this, a = p.a.data, b = p.b.data, c = c.data, d = d.data,
                   beta = p.addend ? 1.0F : 0.0F, workspace = call.workspace] {
      constexpr float kAlpha = 1;
      SW_RETURN_IF_ERROR(stream->Select());
      return Check(
          lt_->cublasLtMatmul(
              handle_.get(), operation.get(), &kAlpha, b, b_layout.get(), a,
              a_layout.get(), &beta, c, c_layout.get(), d, c_layout.get(),
              &best.algo, workspace.data(), workspace.size(), stream->handle()),
          "cublasLtMatmul");
    });
    if (loaded_->insert(CodeOf(p, best.algo)).second) stream->LoadCode(kernel);
    return kernel;
  }

 private:
  // Launches for which this is the same run the same code.
  static std::string CodeOf(const ProductCall& p,
                            const cublasLtMatmulAlgo_t& algorithm) {
    return absl::StrCat(absl::StrJoin(algorithm.data, ","), ToString(p.a.type),
                        ToString(p.b.type), ToString(p.c.type), p.transpose_a,
                        p.transpose_b, p.addend.has_value(), p.bias.has_value(),
                        p.activated.has_value());
  }

  absl::Status Check(cublasStatus_t status, std::string_view call) const {
    if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
    return Internal(call, ": ", lt_->cublasLtGetStatusString(status));
  }

  template <typename Handle, typename... Arguments>
  absl::StatusOr<Owned<Handle>> Create(
      cublasStatus_t (*create)(Handle*, Arguments...),
      cublasStatus_t (*destroy)(Handle),
      std::type_identity_t<Arguments>... arguments) const {
    Handle handle = nullptr;
    SW_RETURN_IF_ERROR(
        Check(create(&handle, arguments...), "creating a cuBLASLt object"));
    return Owned<Handle>(handle, destroy);
  }

  // `Value` must be the type that cuBLASLt documents for the attribute.
  template <typename Value, typename Handle, typename Name>
  absl::Status Set(cublasStatus_t (*set)(Handle, Name, const void*, size_t),
                   const Owned<Handle>& object, Name name, Value value) const {
    return Check(set(object.get(), name, static_cast<const void*>(&value),
                     sizeof(value)),
                 "setting a cuBLASLt attribute");
  }

  absl::StatusOr<Owned<cublasLtMatmulDesc_t>> Operation(
      const ProductCall& p) const {
    // Unlike CUBLAS_COMPUTE_32F_FAST_TF32, this keeps all of an f32 operand.
    SW_ASSIGN_OR_RETURN(auto operation, Create(lt_->cublasLtMatmulDescCreate,
                                               lt_->cublasLtMatmulDescDestroy,
                                               CUBLAS_COMPUTE_32F, CUDA_R_32F));
    for (const auto& [name, transposed] :
         {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_b),
          std::pair(CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_a)}) {
      SW_RETURN_IF_ERROR(Set<int32_t>(lt_->cublasLtMatmulDescSetAttribute,
                                      operation, name,
                                      transposed ? CUBLAS_OP_T : CUBLAS_OP_N));
    }
    const auto set = lt_->cublasLtMatmulDescSetAttribute;
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    if (p.bias) {
      epilogue = CUBLASLT_EPILOGUE_BIAS;
      SW_RETURN_IF_ERROR(
          Set(set, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias->data));
    }
    if (p.activated) {
      epilogue =
          p.bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
      SW_RETURN_IF_ERROR(Set(
          set, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, p.c.data));
      SW_RETURN_IF_ERROR(Set<int64_t>(set, operation,
                                      CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
                                      p.c.type.dim(1)));
    }
    SW_RETURN_IF_ERROR(
        Set<uint32_t>(set, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue));
    return operation;
  }

  absl::StatusOr<Owned<cublasLtMatrixLayout_t>> Layout(
      const TensorType& type) const {
    if (std::ranges::max(type.shape) > std::numeric_limits<int32_t>::max()) {
      return Invalid(ToString(type), " has an axis too long for cuBLASLt");
    }
    SW_ASSIGN_OR_RETURN(auto layout, Create(lt_->cublasLtMatrixLayoutCreate,
                                            lt_->cublasLtMatrixLayoutDestroy,
                                            TypeOf(type.dtype), type.dim(-1),
                                            type.dim(-2), type.dim(-1)));
    if (type.rank() == 2) return layout;
    const auto set = lt_->cublasLtMatrixLayoutSetAttribute;
    SW_RETURN_IF_ERROR(Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                           static_cast<int32_t>(type.dim(0))));
    SW_RETURN_IF_ERROR(Set<int64_t>(set, layout,
                                    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                    type.dim(1) * type.dim(2)));
    return layout;
  }

  // The operands are in cuBLASLt's order.
  absl::StatusOr<Owned<cublasLtMatmulPreference_t>> Preference(
      const std::array<uint32_t, 4>& alignments,
      uint64_t workspace_bytes) const {
    SW_ASSIGN_OR_RETURN(auto preference,
                        Create(lt_->cublasLtMatmulPreferenceCreate,
                               lt_->cublasLtMatmulPreferenceDestroy));
    const auto set = lt_->cublasLtMatmulPreferenceSetAttribute;
    SW_RETURN_IF_ERROR(Set(set, preference,
                           CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                           workspace_bytes));
    // The other ways to split k round the partial sums to the result's type.
    SW_RETURN_IF_ERROR(Set<uint32_t>(set, preference,
                                     CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                     CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    // Left to itself it assumes 256 bytes.
    for (const auto& [name, index] :
         {std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 0),
          std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 1),
          std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 2),
          std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 3)}) {
      SW_RETURN_IF_ERROR(Set(set, preference, name, alignments[index]));
    }
    return preference;
  }

  const CublasLt* lt_;
  Owned<cublasLtHandle_t> handle_;
  std::shared_ptr<std::set<std::string>> loaded_ =
      std::make_shared<std::set<std::string>>();
};

// cuBLASLt's GELU is an approximation that is good enough only for 16 bits.
bool HasGeluEpilogue(const ProductCall& p) {
  return p.activation == "gelu_tanh" && IsNarrow(p.c.type.dtype) &&
         AlignmentOf(p.c) >= 16;
}

// What cuBLASLt has no epilogue for, kernels of `others` do afterwards.
Bound BindProduct(const Context& context, const Binders& others, ProductCall p,
                  const KernelCall& call) {
  if (!p.activated || HasGeluEpilogue(p)) {
    Bound whole = context.Bind(p, call);
    if (whole.ok() || (!p.activated && !p.bias)) return whole;
  }
  KernelCall last{.inputs = {p.c}, .stream = call.stream};
  if (p.activated) {
    last.op = p.activation;
    last.outputs = {*p.activated};
    p.activated.reset();
  } else if (p.bias) {
    last.op = "add";
    last.inputs.push_back(*p.bias);
    last.outputs = {p.c};
    p.bias.reset();
  }
  return InSequence(
      {BindProduct(context, others, p, call), others.at(last.op)(last)});
}

}  // namespace

absl::Status AddMatmulKernels(int gpu, Binders& binders) {
  SW_ASSIGN_OR_RETURN(const CublasLt* lt, SharedLibrary::Get<CublasLt>());
  Context context(lt);
  SW_RETURN_IF_ERROR(context.Open(gpu));
  binders["matmul"] = [context, others = binders](const KernelCall& call) {
    std::vector<Bound> launches;
    for (const ProductCall& product : ProductsOf(call)) {
      launches.push_back(BindProduct(context, others, product, call));
    }
    return InSequence(std::move(launches));
  };
  return absl::OkStatus();
}

}  // namespace shardwright::cuda
