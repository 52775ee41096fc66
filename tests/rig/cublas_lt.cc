// Stand-ins for the functions of cuBLASLt that the project calls. The heuristic
// picks the most demanding algorithm that the preference allows: one that needs
// all the promised alignment and overwrites all the workspace.

#include <cublasLt.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "shardwright/ir/dtype.h"
#include "shardwright/tests/rig/machine.h"

struct cublasLtContext {
  int gpu;
};

namespace shardwright::rig {
namespace {

constexpr cublasStatus_t kSuccess = CUBLAS_STATUS_SUCCESS;
constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

// Column-major.
struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t ld;
  int32_t batch = 1;
  int64_t batch_offset = 0;

  DType dtype() const {
    if (type == CUDA_R_16F) return DType::kF16;
    if (type == CUDA_R_8F_E4M3) return DType::kE4M3;
    if (type == CUDA_R_8F_E5M2) return DType::kE5M2;
    return type == CUDA_R_16BF ? DType::kBF16 : DType::kF32;
  }
  int64_t element_bytes() const { return SizeOf(dtype()); }
  int64_t Place(int64_t matrix, int64_t row, int64_t column) const {
    return (matrix * batch_offset) + (column * ld) + row;
  }
  int64_t bytes() const {
    return Place(batch - 1, rows, columns - 1) * element_bytes();
  }
  float Read(const void* data, int64_t place) const {
    // NVIDIA's own conversions, as a check on the CPU's.
    if (type == CUDA_R_8F_E4M3)
      return static_cast<float>(static_cast<const __nv_fp8_e4m3*>(data)[place]);
    if (type == CUDA_R_8F_E5M2)
      return static_cast<float>(static_cast<const __nv_fp8_e5m2*>(data)[place]);
    return IsNarrow(dtype())
               ? Widen(dtype(), static_cast<const uint16_t*>(data)[place])
               : static_cast<const float*>(data)[place];
  }
  void Write(void* data, int64_t place, float value) const {
    if (IsNarrow(dtype())) {
      static_cast<uint16_t*>(data)[place] = Narrow(dtype(), value);
    } else {
      static_cast<float*>(data)[place] = value;
    }
  }
  bool operator==(const Layout&) const = default;
};

struct Operation {
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  void* aux = nullptr;
  int64_t aux_ld = 0;
  // On the GPU. Null stands for 1.
  const void* a_scale = nullptr;
  const void* b_scale = nullptr;

  bool adds_bias() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
  bool has_gelu() const { return (epilogue & CUBLASLT_EPILOGUE_GELU) != 0; }
};

// It doubles as the algorithm.
struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignment = {256, 256, 256, 256};  // A, B, C, D.
  int32_t id = 0;
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

template <typename T, typename Handle>
T& As(Handle handle) {
  return *reinterpret_cast<T*>(handle);
}

template <typename T, typename Handle>
cublasStatus_t Create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return kSuccess;
}

template <typename T, typename Handle>
cublasStatus_t Destroy(Handle handle) {
  delete reinterpret_cast<T*>(handle);
  return kSuccess;
}

template <typename T>
cublasStatus_t Assign(T& attribute, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return Refuse(kInvalid, "an attribute's size is off");
  std::memcpy(static_cast<void*>(&attribute), value, bytes);
  return kSuccess;
}

cublasStatus_t NotEmulated() {
  return Refuse(kUnsupported, "this use of cuBLASLt is not emulated");
}

// d = alpha op(a) op(b) + beta c.
struct Product {
  Product(cublasLtMatmulDesc_t description,
          const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : operation(As<Operation>(description)),
        ta(As<Operation>(description).transpose_a != CUBLAS_OP_N),
        tb(As<Operation>(description).transpose_b != CUBLAS_OP_N),
        a(As<Layout>(layouts[0])),
        b(As<Layout>(layouts[1])),
        c(As<Layout>(layouts[2])),
        d(As<Layout>(layouts[3])),
        depth(ta ? a.rows : a.columns) {}

  cublasStatus_t Check() const {
    if ((ta ? a.columns : a.rows) != d.rows ||
        (tb ? b.columns : b.rows) != depth ||
        (tb ? b.rows : b.columns) != d.columns || c != d ||
        a.batch != d.batch || b.batch != d.batch) {
      return Refuse(kInvalid, "the matrices' shapes do not agree");
    }
    if (is_fp8()) return CheckFp8();
    if (operation.a_scale != nullptr || operation.b_scale != nullptr)
      return Refuse(kInvalid, "only fp8 matrices take scales");
    if (a.type != b.type || (d.type != a.type && d.type != CUDA_R_32F)) {
      return Refuse(kUnsupported, "cuBLASLt lacks this mix of types");
    }
    return CheckEpilogue();
  }

  bool is_fp8() const { return IsFloat8(a.dtype()) || IsFloat8(b.dtype()); }

  // The rules are those of the cuBLAS manual, under cublasLtMatmul and "Tensor
  // Core Usage".
  cublasStatus_t CheckFp8() const {
    const int architecture = Machine::Get().options.architecture;
    if (architecture < 89) return Refuse(kUnsupported, "this GPU has no fp8");
    if (!IsFloat8(a.dtype()) || !IsFloat8(b.dtype()) ||
        (a.type == CUDA_R_8F_E5M2 && b.type == CUDA_R_8F_E5M2)) {
      return Refuse(kUnsupported, "cuBLASLt lacks this mix of types");
    }
    const bool takes_any_layout = architecture >= 100 && architecture < 120;
    if ((!ta || tb) && !takes_any_layout)
      return Refuse(kUnsupported, "fp8 needs the TN layout on this GPU");
    for (const Layout* matrix : {&a, &b, &d}) {
      if (matrix->rows * matrix->element_bytes() % 16 != 0 ||
          matrix->ld * matrix->element_bytes() % 16 != 0) {
        return Refuse(kUnsupported, "fp8 needs columns of whole 16-byte words");
      }
    }
    // With an fp32 result the bias would be bf16.
    if (IsFloat8(d.dtype()) || d.batch > 1 || operation.has_gelu() ||
        (operation.adds_bias() && d.type == CUDA_R_32F)) {
      return NotEmulated();
    }
    return CheckEpilogue();
  }

  cublasStatus_t CheckEpilogue() const {
    if (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT) return kSuccess;
    if (d.batch > 1 ||
        (operation.epilogue != CUBLASLT_EPILOGUE_BIAS &&
         operation.epilogue != CUBLASLT_EPILOGUE_GELU_AUX &&
         operation.epilogue != CUBLASLT_EPILOGUE_GELU_AUX_BIAS)) {
      return NotEmulated();
    }
    if ((operation.adds_bias() && operation.bias == nullptr) ||
        (operation.has_gelu() &&
         (operation.aux == nullptr || operation.aux_ld % 8 != 0 ||
          operation.aux_ld < d.rows))) {
      return Refuse(kInvalid, "the epilogue's bias or second result is amiss");
    }
    return kSuccess;
  }

  // The bias and the second result have the type of d. As cuBLASLt may, it
  // rounds the sum before it adds the bias.
  float Finish(float x, int64_t row, int64_t column) const {
    if (operation.adds_bias()) {
      if (IsNarrow(d.dtype())) x = Widen(d.dtype(), Narrow(d.dtype(), x));
      x += d.Read(operation.bias, row);
    }
    if (!operation.has_gelu()) return x;
    d.Write(operation.aux, (column * operation.aux_ld) + row, x);
    return x / 2 * (1 + std::tanh(0.7978846F * (x + (0.044715F * x * x * x))));
  }

  // With a beta of 0, c is not read.
  void Compute(float alpha, const void* a_data, const void* b_data, float beta,
               const void* c_data, void* d_data) const {
    for (const void* scale : {operation.a_scale, operation.b_scale}) {
      if (scale != nullptr) alpha *= *static_cast<const float*>(scale);
    }
    std::vector<float> left(d.rows * depth);
    std::vector<float> sums(d.rows);
    for (int64_t n = 0; n < d.batch; ++n) {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t i = 0; i < d.rows; ++i) {
          left[(k * d.rows) + i] =
              a.Read(a_data, ta ? a.Place(n, k, i) : a.Place(n, i, k));
        }
      }
      for (int64_t j = 0; j < d.columns; ++j) {
        std::ranges::fill(sums, 0.0F);
        for (int64_t k = 0; k < depth; ++k) {
          const float right =
              b.Read(b_data, tb ? b.Place(n, j, k) : b.Place(n, k, j));
          for (int64_t i = 0; i < d.rows; ++i) {
            sums[i] += left[(k * d.rows) + i] * right;
          }
        }
        for (int64_t i = 0; i < d.rows; ++i) {
          const int64_t place = d.Place(n, i, j);
          d.Write(d_data, place,
                  Finish((alpha * sums[i]) +
                             (beta == 0 ? 0 : beta * c.Read(c_data, place)),
                         i, j));
        }
      }
    }
  }

  Operation operation;
  bool ta;
  bool tb;
  Layout a;
  Layout b;
  Layout c;
  Layout d;
  int64_t depth;
};

bool IsOnGpu(const void* data, size_t bytes, uint32_t alignment) {
  return Machine::Get().PlaceOf(data, bytes) == CurrentGpu() &&
         reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

}  // namespace

extern "C" {

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == kSuccess ? "success" : "an error of the emulated cuBLASLt";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return Create(handle, cublasLtContext{CurrentGpu()});
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return Destroy<cublasLtContext>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t ld) {
  if (type != CUDA_R_32F && type != CUDA_R_16BF && type != CUDA_R_16F &&
      type != CUDA_R_8F_E4M3 && type != CUDA_R_8F_E5M2)
    return NotEmulated();
  if (std::cmp_less(ld, rows)) {
    return Refuse(kInvalid, "a leading dimension below the number of rows");
  }
  return Create(layout, Layout{type, static_cast<int64_t>(rows),
                               static_cast<int64_t>(columns), ld});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(
    cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name,
    const void* value, size_t bytes) {
  switch (name) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return Assign(As<Layout>(layout).batch, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return Assign(As<Layout>(layout).batch_offset, value, bytes);
    default:
      return NotEmulated();
  }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F)
    return NotEmulated();
  return Create(operation, Operation{});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return Destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(
    cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name,
    const void* value, size_t bytes) {
  switch (name) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return Assign(As<Operation>(operation).transpose_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return Assign(As<Operation>(operation).transpose_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
      return Assign(As<Operation>(operation).a_scale, value, bytes);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
      return Assign(As<Operation>(operation).b_scale, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return Assign(As<Operation>(operation).epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return Assign(As<Operation>(operation).bias, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
      return Assign(As<Operation>(operation).aux, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
      return Assign(As<Operation>(operation).aux_ld, value, bytes);
    default:
      return NotEmulated();
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(
    cublasLtMatmulPreference_t* preference) {
  return Create(preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(
    cublasLtMatmulPreference_t preference) {
  return Destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(
    cublasLtMatmulPreference_t handle,
    cublasLtMatmulPreferenceAttributes_t name, const void* value,
    size_t bytes) {
  auto& preference = As<Preference>(handle);
  switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return Assign(preference.workspace_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return Assign(preference.reduction_schemes, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return Assign(
          preference
              .alignment[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
          value, bytes);
    default:
      return NotEmulated();
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
    cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
    cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t results[], int* found) {
  *found = 0;
  if (wanted < 1) return kInvalid;
  const cublasStatus_t status = Product(operation, {a, b, c, d}).Check();
  if (status != kSuccess) return status;
  const Call call;
  if (As<Operation>(operation).epilogue != CUBLASLT_EPILOGUE_DEFAULT &&
      !Machine::Get().options.epilogues) {
    return kUnsupported;
  }
  Preference algorithm = As<Preference>(preference);
  *found = std::min(wanted, Machine::Get().options.algorithms);
  for (; algorithm.id < *found; ++algorithm.id) {
    results[algorithm.id] = {.workspaceSize = algorithm.workspace_bytes};
    std::memcpy(&results[algorithm.id].algo, &algorithm, sizeof(algorithm));
  }
  return kSuccess;
}

size_t cublasLtGetVersion() {
  const Call call;
  return Machine::Get().options.cublas_version;
}

// The algorithms differ in their ids alone.
cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(
    const cublasLtMatmulAlgo_t* algorithm,
    cublasLtMatmulAlgoConfigAttributes_t name, void* value, size_t bytes,
    size_t* written) {
  const bool is_short = name == CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ||
                        name == CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID;
  *written = is_short ? sizeof(uint16_t) : sizeof(uint32_t);
  if (bytes != *written) return Refuse(kInvalid, "an attribute's size is off");
  Preference known;
  std::memcpy(static_cast<void*>(&known), algorithm, sizeof(known));
  const int32_t number = name == CUBLASLT_ALGO_CONFIG_ID ? known.id : 0;
  std::memcpy(value, &number, bytes);
  return kSuccess;
}

cublasStatus_t cublasLtMatmul(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
    const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
    cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
    cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
    const cublasLtMatmulAlgo_t* algorithm, void* workspace,
    size_t workspace_bytes, cudaStream_t stream) {
  const Call call;
  const std::shared_ptr<Queue> queue = Machine::Get().FindStream(stream);
  if (queue == nullptr || queue->gpu != CurrentGpu() ||
      handle->gpu != CurrentGpu()) {
    return Refuse(kInvalid, "the handle or stream is not the current GPU's");
  }
  if (algorithm == nullptr) return NotEmulated();
  const Product product(operation, {a_layout, b_layout, c_layout, d_layout});
  if (const auto status = product.Check(); status != kSuccess) return status;
  Preference needs;
  std::memcpy(static_cast<void*>(&needs), algorithm, sizeof(needs));
  if (!IsOnGpu(a, product.a.bytes(), needs.alignment[0]) ||
      !IsOnGpu(b, product.b.bytes(), needs.alignment[1]) ||
      !IsOnGpu(c, product.c.bytes(), needs.alignment[2]) ||
      !IsOnGpu(d, product.d.bytes(), needs.alignment[3])) {
    return Refuse(kUnsupported, "a matrix is misaligned or not on the GPU");
  }
  // The scales need that alignment too, from cuBLAS 12.9 on.
  const auto is_unfit_for_fp8 = [](const void* data) {
    return data != nullptr && !IsOnGpu(data, sizeof(float), 16);
  };
  if (product.is_fp8() &&
      std::ranges::any_of(
          std::array<const void*, 6>{a, b, c, d, product.operation.a_scale,
                                     product.operation.b_scale},
          is_unfit_for_fp8)) {
    return Refuse(kUnsupported, "fp8 needs addresses aligned to 16 bytes");
  }
  if (workspace_bytes < needs.workspace_bytes ||
      (workspace_bytes > 0 && !IsOnGpu(workspace, workspace_bytes, 256))) {
    return Refuse(kInvalid, "the workspace is short, misaligned or elsewhere");
  }
  // A kernel is loaded at its first launch, whether or not that is captured.
  Machine& machine = Machine::Get();
  const bool loads =
      machine.loaded_matmuls
          .insert({queue->gpu, product.a.type, product.b.type, product.d.type,
                   product.operation.transpose_a, product.operation.transpose_b,
                   product.operation.epilogue})
          .second;
  if (queue->captures_for == nullptr) {
    if (loads) ++machine.launches.late_loads;
    ++machine.launches.matmuls;
    machine.launches.matmul_flops.at(needs.id) +=
        int64_t{2} * product.d.batch * product.d.rows * product.d.columns *
        product.depth;
    if (product.operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT)
      ++machine.launches.epilogues;
  }
  // The scalars are in host memory, and are read now.
  queue->tasks.emplace_back([=, gpu = queue->gpu,
                             alpha = *static_cast<const float*>(alpha),
                             beta = *static_cast<const float*>(beta)] {
    Machine::Get().ExposeTo(gpu);
    std::fill_n(static_cast<uint8_t*>(workspace), needs.workspace_bytes, 0xff);
    product.Compute(alpha, a, b, beta, c, d);
    return true;
  });
  return kSuccess;
}

}  // extern "C"
}  // namespace shardwright::rig
