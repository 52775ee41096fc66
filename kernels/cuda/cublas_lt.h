#ifndef SHARDWRIGHT_KERNELS_CUDA_CUBLAS_LT_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUBLAS_LT_H_

#include <cublasLt.h>
#include <toolkit_folders.h>

#include "absl/strings/str_cat.h"
#include "shardwright/runtime/shared_library.h"

namespace shardwright::cuda {

// The functions of cuBLASLt that we call.
struct CublasLt : SharedLibrary {
  CublasLt()
      : SharedLibrary(absl::StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR),
                      SW_CUDA_FOLDER, "cublasLtCreate") {}

  SW_IMPORT(cublasLtCreate);
  SW_IMPORT(cublasLtDestroy);
  SW_IMPORT(cublasLtGetStatusString);
  SW_IMPORT(cublasLtGetVersion);
  SW_IMPORT(cublasLtMatmul);
  SW_IMPORT(cublasLtMatmulAlgoConfigGetAttribute);
  SW_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  SW_IMPORT(cublasLtMatmulDescCreate);
  SW_IMPORT(cublasLtMatmulDescDestroy);
  SW_IMPORT(cublasLtMatmulDescSetAttribute);
  SW_IMPORT(cublasLtMatmulPreferenceCreate);
  SW_IMPORT(cublasLtMatmulPreferenceDestroy);
  SW_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  SW_IMPORT(cublasLtMatrixLayoutCreate);
  SW_IMPORT(cublasLtMatrixLayoutDestroy);
  SW_IMPORT(cublasLtMatrixLayoutSetAttribute);
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUBLAS_LT_H_
