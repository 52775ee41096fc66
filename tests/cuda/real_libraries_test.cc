// What can be checked against NVIDIA's own libraries without a GPU.

#include <dlfcn.h>

#include <cstdlib>

#include "shardwright/comm/nccl/api.h"
#include "shardwright/kernels/cuda/cublas_lt.h"
#include "shardwright/tests/cuda/gpus.h"

namespace shardwright::cuda {
namespace {

using testing::CheckRefused;

struct Absent : SharedLibrary {
  Absent() : SharedLibrary("libabsent.so.1", "/absent", "absent") {}
};

struct TooOld : SharedLibrary {
  TooOld() : SharedLibrary("libm.so.6", "", "absent") {}
  SW_IMPORT(ncclGetUniqueId);
};

TEST_CASE("without a GPU the platform says so, and loads no library") {
  setenv("CUDA_VISIBLE_DEVICES", "", /*overwrite=*/1);
  CheckRefused(Describe().status(), {"no GPU", "use device: cpu"});
  CHECK(dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD) == nullptr);

  // Here, as the order of test cases is not fixed.
  SECTION("the libraries have every function that we import") {
    CHECK(SharedLibrary::Get<CublasLt>().status() == absl::OkStatus());
    CHECK(SharedLibrary::Get<Nccl>().status() == absl::OkStatus());
#ifdef NCCL_WIN_COLL_SYMMETRIC
    CHECK(SharedLibrary::Get<NcclWindows>().status() == absl::OkStatus());
#endif
  }
}

TEST_CASE("a library that is missing or too old is named") {
  CheckRefused(SharedLibrary::Get<Absent>().status(),
               {"cannot load libabsent.so.1", "LD_LIBRARY_PATH"});
  CheckRefused(SharedLibrary::Get<TooOld>().status(),
               {"libm.so.6 has no ncclGetUniqueId"});
}

}  // namespace
}  // namespace shardwright::cuda
