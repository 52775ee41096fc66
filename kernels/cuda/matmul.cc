// Matrix products through cuBLASLt. It is column-major, and so sees each of our
// matrices as its transpose: we ask it for c^T = b^T a^T.

#include "shardwright/kernels/cuda/matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>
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
#include "shardwright/kernels/cuda/fp8_matmul.h"
#include "shardwright/kernels/cuda/matmul_algorithms.h"
#include "shardwright/kernels/joined/products.h"
#include "shardwright/kernels/products.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// The largest power of two, up to 256, that divides the address of every row of
// every matrix in `buffer`, whose rows are `pitch` elements apart.
uint32_t AlignmentOf(const Buffer& buffer, int64_t pitch) {
  const uint64_t row_bytes = pitch * SizeOf(buffer.type.dtype);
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
  // For the current GPU.
  static absl::StatusOr<Context> Open() {
    SW_ASSIGN_OR_RETURN(const CublasLt* lt, SharedLibrary::Get<CublasLt>());
    Context context(lt);
    SW_ASSIGN_OR_RETURN(context.handle_, context.Create(lt->cublasLtCreate,
                                                        lt->cublasLtDestroy));
    return context;
  }

  // One launch, of the `wanted` algorithm if that is named and proposed. An
  // activation must be gelu_tanh.
  Bound Bind(const StridedProduct& p, const KernelCall& call,
             std::string_view wanted) const {
    SW_ASSIGN_OR_RETURN(const Proposals proposals,
                        Propose(p, call, wanted.empty() ? 1 : kProposals));
    SW_ASSIGN_OR_RETURN(const cublasLtMatmulAlgo_t algorithm,
                        ChooseAlgorithm(*lt_, proposals.algorithms, wanted));
    CudaStream* stream = &CudaStream::From(*call.stream);
    Kernel kernel([=, *this, a = p.a.data, b = p.b.data,
                   c = p.addend.value_or(p.c).data,
                   d = p.activated.value_or(p.c).data,
                   beta = p.addend ? 1.0F : 0.0F, workspace = call.workspace] {
      constexpr float kAlpha = 1;
      SW_RETURN_IF_ERROR(stream->Select());
      return Check(lt_->cublasLtMatmul(
                       handle_.get(), proposals.operation.get(), &kAlpha, b,
                       proposals.b.get(), a, proposals.a.get(), &beta, c,
                       proposals.c.get(), d, proposals.c.get(), &algorithm,
                       workspace.data(), workspace.size(), stream->handle()),
                   "cublasLtMatmul");
    });
    if (loaded_->insert(CodeOf(p, algorithm)).second) stream->LoadCode(kernel);
    return kernel;
  }

  bool Takes(const StridedProduct& p, const KernelCall& call) const {
    return Propose(p, call, 1).ok();
  }

  absl::StatusOr<std::vector<std::string>> Names(const StridedProduct& p,
                                                 const KernelCall& call) const {
    SW_ASSIGN_OR_RETURN(const Proposals proposals,
                        Propose(p, call, kProposals));
    return AlgorithmNames(*lt_, proposals.algorithms);
  }

 private:
  // A product as cuBLASLt sees it, and at least one algorithm that suits its
  // alignment, its workspace and our rule for sums.
  struct Proposals {
    Owned<cublasLtMatmulDesc_t> operation;
    Owned<cublasLtMatrixLayout_t> a;
    Owned<cublasLtMatrixLayout_t> b;
    Owned<cublasLtMatrixLayout_t> c;
    std::vector<cublasLtMatmulAlgo_t> algorithms;
  };

  explicit Context(const CublasLt* lt) : lt_(lt) {}

  absl::StatusOr<Proposals> Propose(const StridedProduct& p,
                                    const KernelCall& call, int most) const {
    SW_RETURN_IF_ERROR(CudaStream::From(*call.stream).Select());
    const int64_t b_pitch = p.b.type.dim(-1);
    Proposals all;
    SW_ASSIGN_OR_RETURN(all.operation, Operation(p));
    SW_ASSIGN_OR_RETURN(all.a, Layout(p.a.type, p.a_pitch));
    SW_ASSIGN_OR_RETURN(all.b, Layout(p.b.type, b_pitch));
    SW_ASSIGN_OR_RETURN(all.c, Layout(p.c.type, p.c_pitch));
    const Buffer d = p.activated.value_or(p.c);
    // A bias has no alignment of its own, and is read as the result is written.
    const uint32_t last = std::min(AlignmentOf(d, p.c_pitch),
                                   AlignmentOf(p.bias.value_or(d), p.c_pitch));
    SW_ASSIGN_OR_RETURN(
        const auto preference,
        Preference({AlignmentOf(p.b, b_pitch), AlignmentOf(p.a, p.a_pitch),
                    AlignmentOf(p.addend.value_or(p.c), p.c_pitch), last},
                   call.workspace.size()));
    std::array<cublasLtMatmulHeuristicResult_t, kProposals> results = {};
    int found = 0;
    const cublasStatus_t status = lt_->cublasLtMatmulAlgoGetHeuristic(
        handle_.get(), all.operation.get(), all.b.get(), all.a.get(),
        all.c.get(), all.c.get(), preference.get(), most, results.data(),
        &found);
    for (int i = 0; status == CUBLAS_STATUS_SUCCESS && i < found; ++i) {
      if (results[i].state == CUBLAS_STATUS_SUCCESS)
        all.algorithms.push_back(results[i].algo);
    }
    if (!all.algorithms.empty()) return all;
    return Internal("cuBLASLt has no algorithm for ", ToString(p.a.type),
                    " by ", ToString(p.b.type), " giving ", ToString(p.c.type),
                    ": ", lt_->cublasLtGetStatusString(status));
  }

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

  absl::StatusOr<Owned<cublasLtMatrixLayout_t>> Layout(const TensorType& type,
                                                       int64_t pitch) const {
    if (std::max(std::ranges::max(type.shape), pitch) >
        std::numeric_limits<int32_t>::max()) {
      return Invalid(ToString(type), " has an axis too long for cuBLASLt");
    }
    SW_ASSIGN_OR_RETURN(auto layout, Create(lt_->cublasLtMatrixLayoutCreate,
                                            lt_->cublasLtMatrixLayoutDestroy,
                                            TypeOf(type.dtype), type.dim(-1),
                                            type.dim(-2), pitch));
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
bool HasGeluEpilogue(const StridedProduct& p) {
  return p.activation == "gelu_tanh" && IsNarrow(p.c.type.dtype) &&
         AlignmentOf(p.c, p.c_pitch) >= 16;
}

// The product's epilogues, as far as cuBLASLt has an algorithm with them.
StridedProduct WithinReach(const Context& context, StridedProduct p,
                           const KernelCall& call) {
  if (p.activated && !(HasGeluEpilogue(p) && context.Takes(p, call)))
    p.activated.reset();
  if (p.bias && !context.Takes(p, call)) p.bias.reset();
  return p;
}

// What cuBLASLt has no epilogue for, kernels of `others` do afterwards.
Bound BindProduct(const Context& context, const Binders& others,
                  const StridedProduct& p, const KernelCall& call,
                  std::string_view algorithm) {
  const StridedProduct own = WithinReach(context, p, call);
  std::vector<Bound> steps = {context.Bind(own, call, algorithm)};
  if (p.bias && !own.bias) {
    steps.push_back(BindAddBias(*call.stream, p.c, p.c_pitch, *p.bias));
  }
  if (p.activated && !own.activated) {
    steps.push_back(others.at(p.activation)({.op = p.activation,
                                             .inputs = {p.c},
                                             .outputs = {*p.activated},
                                             .stream = call.stream}));
  }
  return InSequence(std::move(steps));
}

// None for an op that is no matmul of ours.
std::vector<StridedProduct> AllProductsOf(const KernelCall& call) {
  if (joined::IsProduct(call.op)) return JoinedProductsOf(call);
  if (call.op != "matmul") return {};
  const std::vector<ProductCall> dense = ProductsOf(call);
  return {dense.begin(), dense.end()};
}

// It grows with the product's operations, among the products of one call.
int64_t WorkOf(const StridedProduct& p) {
  return p.c.type.elements() * p.a.type.dim(p.transpose_a ? -2 : -1);
}

Bound BindProducts(const Context& context, const Binders& others,
                   const KernelCall& call) {
  const std::string_view algorithm = WantedAlgorithm(call);
  const std::vector<StridedProduct> products = AllProductsOf(call);
  const int64_t most = WorkOf(std::ranges::max(products, {}, WorkOf));
  std::vector<Bound> launches;
  launches.reserve(products.size());
  for (const StridedProduct& product : products) {
    launches.push_back(BindProduct(context, others, product, call,
                                   WorkOf(product) == most ? algorithm : ""));
  }
  return InSequence(std::move(launches));
}

}  // namespace

absl::Status AddMatmulKernels(int gpu, Binders& binders) {
  SW_RETURN_IF_ERROR(SelectGpu(gpu));
  SW_ASSIGN_OR_RETURN(const Context context, Context::Open());
  const Binder bind = std::bind_front(BindProducts, context, binders);
  binders["matmul"] = bind;
  for (const char* op : kJoinedProductOps) binders[op] = bind;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> MatmulAlgorithms(
    const KernelCall& call) {
  const std::vector<StridedProduct> products = AllProductsOf(call);
  if (products.empty()) return Fp8MatmulAlgorithms(call);
  SW_RETURN_IF_ERROR(CudaStream::From(*call.stream).Select());
  SW_ASSIGN_OR_RETURN(const Context context, Context::Open());
  return context.Names(
      WithinReach(context, std::ranges::max(products, {}, WorkOf), call), call);
}

}  // namespace shardwright::cuda
