// fp8 products through cuBLASLt. It is column-major, and so sees each of our
// matrices as its transpose. We ask it for result^T = (b^T)^T a^T, which is the
// "TN" layout that Ada and Hopper demand.

#include "shardwright/kernels/cuda/fp8_matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <memory>
#include <set>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/cublas_lt.h"
#include "shardwright/kernels/cuda/matmul_algorithms.h"
#include "shardwright/kernels/fp8_calls.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

constexpr std::array kFp8MatmulOps = {fp8::kMatmulOp, fp8::kMatmulPlusOp,
                                      fp8::kMatmulAddOp};

// cuBLASLt's objects for one product. The first failure stays in status(), and
// later calls do nothing.
class Fp8Descriptors {
 public:
  Fp8Descriptors(const CublasLt* lt, const fp8::MatmulCall& p,
                 uint64_t workspace_bytes)
      : lt_(lt) {
    DescribeOperation(p);
    DescribeMatrix(p.a.type, a);
    DescribeMatrix(p.b.type, b);
    DescribeMatrix(p.result.type, result);
    DescribePreference(p, workspace_bytes);
  }
  Fp8Descriptors(const Fp8Descriptors&) = delete;
  Fp8Descriptors& operator=(const Fp8Descriptors&) = delete;
  ~Fp8Descriptors() {
    if (operation != nullptr) lt_->cublasLtMatmulDescDestroy(operation);
    for (cublasLtMatrixLayout_t layout : {a, b, result}) {
      if (layout != nullptr) lt_->cublasLtMatrixLayoutDestroy(layout);
    }
    if (preference != nullptr) lt_->cublasLtMatmulPreferenceDestroy(preference);
  }

  cublasStatus_t status() const { return status_; }

  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t a = nullptr;
  cublasLtMatrixLayout_t b = nullptr;
  cublasLtMatrixLayout_t result = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;

 private:
  template <typename Function, typename... Arguments>
  void Try(Function function, Arguments... arguments) {
    if (status_ == CUBLAS_STATUS_SUCCESS) status_ = function(arguments...);
  }

  // `Value` must be the type that cuBLASLt documents for the attribute.
  template <typename Value>
  void Set(cublasLtMatmulDescAttributes_t name, Value value) {
    Try(lt_->cublasLtMatmulDescSetAttribute, operation, name,
        static_cast<const void*>(&value), sizeof(value));
  }
  template <typename Value>
  void Set(cublasLtMatmulPreferenceAttributes_t name, Value value) {
    Try(lt_->cublasLtMatmulPreferenceSetAttribute, preference, name, &value,
        sizeof(value));
  }

  // Fast accumulation stays off, so the tensor cores' short sums move to fp32
  // at intervals. A weight's gradient sums over all the tokens.
  void DescribeOperation(const fp8::MatmulCall& p) {
    Try(lt_->cublasLtMatmulDescCreate, &operation, CUBLAS_COMPUTE_32F,
        CUDA_R_32F);
    Set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    Set<const void*>(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, p.b_scale);
    Set<const void*>(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, p.a_scale);
    if (!p.bias) return;
    Set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    Set<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias->data);
  }

  void DescribeMatrix(const TensorType& type, cublasLtMatrixLayout_t& layout) {
    cudaDataType element = CUDA_R_32F;
    if (type.dtype == DType::kE4M3) element = CUDA_R_8F_E4M3;
    if (type.dtype == DType::kE5M2) element = CUDA_R_8F_E5M2;
    if (type.dtype == DType::kBF16) element = CUDA_R_16BF;
    if (type.dtype == DType::kF16) element = CUDA_R_16F;
    Try(lt_->cublasLtMatrixLayoutCreate, &layout, element, type.dim(1),
        type.dim(0), type.dim(1));
  }

  void DescribePreference(const fp8::MatmulCall& p, uint64_t workspace_bytes) {
    // The largest power of two, up to 256, that divides each row's address.
    const auto alignment = [](const Buffer& buffer) {
      return 1U << std::countr_zero(
                 reinterpret_cast<uintptr_t>(buffer.data) | 256U |
                 (buffer.type.dim(-1) * SizeOf(buffer.type.dtype)));
    };
    Try(lt_->cublasLtMatmulPreferenceCreate, &preference);
    Set<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
    // The other ways to split k round the partial sums to the result's type.
    Set<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    Set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(p.b));
    Set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(p.a));
    Set<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                  alignment(p.addend.value_or(p.result)));
    Set<uint32_t>(
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        std::min(alignment(p.result), alignment(p.bias.value_or(p.result))));
  }

  const CublasLt* lt_;
  cublasStatus_t status_ = CUBLAS_STATUS_SUCCESS;
};

absl::Status CheckFp8Operands(const KernelCall& call) {
  for (const auto* buffers : {&call.inputs, &call.outputs}) {
    for (const auto& [type, data] : *buffers) {
      if (reinterpret_cast<uintptr_t>(data) % 16 != 0)
        return Internal(ToString(type), " is not aligned to 16 bytes");
      if (type.rank() > 0 &&
          std::ranges::max(type.shape) > std::numeric_limits<int32_t>::max())
        return Invalid(ToString(type), " has an axis too long for cuBLASLt");
    }
  }
  return absl::OkStatus();
}

// One rank's fp8 products. It opens its handle for the first of them, so that a
// run without any takes no memory for it.
class Fp8Products {
 public:
  Fp8Products(const CublasLt* lt, Binder add) : lt_(lt), add_(std::move(add)) {}

  // Where cuBLASLt has no algorithm with a bias, a kernel of ours adds it.
  Bound Bind(const KernelCall& call) {
    SW_RETURN_IF_ERROR(CheckFp8Operands(call));
    auto product = fp8::MatmulCall::Of(call);
    Bound whole = BindOne(product, call);
    if (whole.ok() || !product.bias) return whole;
    const Buffer bias = *std::exchange(product.bias, std::nullopt);
    return InSequence(
        {BindOne(product, call), add_({.op = "add",
                                       .inputs = {product.result, bias},
                                       .outputs = {product.result},
                                       .stream = call.stream})});
  }

  absl::StatusOr<std::vector<std::string>> Names(const KernelCall& call) {
    auto product = fp8::MatmulCall::Of(call);
    if (product.bias && !Propose(product, call, 1).ok()) product.bias.reset();
    SW_ASSIGN_OR_RETURN(const Proposals proposals,
                        Propose(product, call, kProposals));
    return AlgorithmNames(*lt_, proposals.algorithms);
  }

 private:
  // A product as cuBLASLt sees it, and at least one algorithm for it.
  struct Proposals {
    std::shared_ptr<const Fp8Descriptors> descriptors;
    std::vector<cublasLtMatmulAlgo_t> algorithms;
  };

  static std::string Describe(const fp8::MatmulCall& p) {
    return absl::StrCat(ToString(p.a.type), " by ", ToString(p.b.type),
                        " giving ", ToString(p.result.type),
                        p.addend ? " with an addend" : "",
                        p.bias ? " with a bias" : "");
  }

  cublasStatus_t Open() {
    if (handle_ != nullptr) return CUBLAS_STATUS_SUCCESS;
    cublasLtHandle_t handle = nullptr;
    const cublasStatus_t status = lt_->cublasLtCreate(&handle);
    if (status == CUBLAS_STATUS_SUCCESS)
      handle_.reset(handle, lt_->cublasLtDestroy);
    return status;
  }

  absl::StatusOr<Proposals> Propose(const fp8::MatmulCall& p,
                                    const KernelCall& call, int most) {
    SW_RETURN_IF_ERROR(CudaStream::From(*call.stream).Select());
    const auto is =
        std::make_shared<const Fp8Descriptors>(lt_, p, call.workspace.size());
    cublasStatus_t status = is->status();
    if (status == CUBLAS_STATUS_SUCCESS) status = Open();
    std::array<cublasLtMatmulHeuristicResult_t, kProposals> results = {};
    int found = 0;
    if (status == CUBLAS_STATUS_SUCCESS) {
      status = lt_->cublasLtMatmulAlgoGetHeuristic(
          handle_.get(), is->operation, is->b, is->a, is->result, is->result,
          is->preference, most, results.data(), &found);
    }
    Proposals all{is};
    for (int i = 0; status == CUBLAS_STATUS_SUCCESS && i < found; ++i) {
      if (results[i].state == CUBLAS_STATUS_SUCCESS)
        all.algorithms.push_back(results[i].algo);
    }
    if (!all.algorithms.empty()) return all;
    return Internal("cuBLASLt has no algorithm for ", Describe(p), ": ",
                    lt_->cublasLtGetStatusString(status));
  }

  Bound BindOne(const fp8::MatmulCall& p, const KernelCall& call) {
    const std::string_view wanted = WantedAlgorithm(call);
    SW_ASSIGN_OR_RETURN(const Proposals proposals,
                        Propose(p, call, wanted.empty() ? 1 : kProposals));
    SW_ASSIGN_OR_RETURN(const cublasLtMatmulAlgo_t algorithm,
                        ChooseAlgorithm(*lt_, proposals.algorithms, wanted));
    CudaStream* stream = &CudaStream::From(*call.stream);
    Kernel kernel([lt = lt_, handle = handle_, is = proposals.descriptors,
                   algorithm, stream, a = p.a.data, b = p.b.data,
                   c = p.addend.value_or(p.result).data, d = p.result.data,
                   beta = p.addend ? 1.0F : 0.0F,
                   workspace = call.workspace]() -> absl::Status {
      constexpr float kAlpha = 1;
      SW_RETURN_IF_ERROR(stream->Select());
      const cublasStatus_t launched = lt->cublasLtMatmul(
          handle.get(), is->operation, &kAlpha, b, is->b, a, is->a, &beta, c,
          is->result, d, is->result, &algorithm, workspace.data(),
          workspace.size(), stream->handle());
      if (launched == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
      return Internal("cublasLtMatmul: ",
                      lt->cublasLtGetStatusString(launched));
    });
    if (loaded_.insert(Describe(p) + absl::StrJoin(algorithm.data, ",")).second)
      stream->LoadCode(kernel);
    return kernel;
  }

  const CublasLt* lt_;
  Binder add_;
  std::shared_ptr<std::remove_pointer_t<cublasLtHandle_t>> handle_;
  std::set<std::string> loaded_;  // The launches whose code is loaded.
};

}  // namespace

absl::Status AddFp8MatmulKernels(Binders& binders) {
  SW_ASSIGN_OR_RETURN(const CublasLt* lt, SharedLibrary::Get<CublasLt>());
  const auto products = std::make_shared<Fp8Products>(lt, binders.at("add"));
  for (const std::string_view op : kFp8MatmulOps) {
    binders[std::string(op)] = std::bind_front(&Fp8Products::Bind, products);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Fp8MatmulAlgorithms(
    const KernelCall& call) {
  if (std::ranges::count(kFp8MatmulOps, call.op) == 0)
    return std::vector<std::string>();
  SW_ASSIGN_OR_RETURN(const CublasLt* lt, SharedLibrary::Get<CublasLt>());
  return Fp8Products(lt, /*add=*/nullptr).Names(call);
}

}  // namespace shardwright::cuda
