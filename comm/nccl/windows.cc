#include "shardwright/comm/nccl/windows.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::cuda {

Windows::Windows(std::shared_ptr<Clique> clique) : clique_(std::move(clique)) {}

#ifdef NCCL_WIN_COLL_SYMMETRIC

struct Windows::Block {
  void* data = nullptr;
  int64_t bytes = 0;
  // By lane. One stays null where the system has no symmetric memory.
  std::array<ncclWindow_t, 2> handles = {};
};

bool Windows::Available() {
  // Windows turn on NCCL's symmetric kernels, which corrupt data in earlier
  // versions: grouped reduce-scatters in 2.28.3, buffers that are not aligned
  // to 4 bytes up to 2.29, and anything up to 2.30.4, for want of a wait.
  constexpr int kFirstSound = NCCL_VERSION(2, 30, 7);
  const char* enable = std::getenv("NCCL_WIN_ENABLE");
  if (enable != nullptr && std::string_view(enable) == "0") return false;
  const absl::StatusOr<const NcclWindows*> nccl =
      SharedLibrary::Get<NcclWindows>();
  int version = 0;
  return nccl.ok() && (*nccl)->ncclGetVersion(&version) == ncclSuccess &&
         version >= kFirstSound;
}

absl::StatusOr<Memory> Windows::Allocate(int64_t bytes) {
  SW_ASSIGN_OR_RETURN(const auto* nccl, SharedLibrary::Get<NcclWindows>());
  constexpr int64_t kAlignment = 4096;
  const auto block = std::make_shared<Block>();
  block->bytes = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
  if (nccl->ncclMemAlloc(&block->data, block->bytes) != ncclSuccess) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "NCCL could not allocate ", FormatBytes(bytes),
        " on the GPU; stop other programs that use it, lower memory.device, "
        "or set NCCL_WIN_ENABLE=0"));
  }
  const std::scoped_lock lock(mutex_);
  unregistered_.push_back(block);
  return Memory(static_cast<std::byte*>(block->data),
                [nccl, block, clique = clique_](std::byte* /*memory*/) {
                  const auto release = [&](int lane, ncclComm_t comm) {
                    ncclWindow_t handle = block->handles.at(lane);
                    if (handle == nullptr) return ncclSuccess;
                    return nccl->ncclCommWindowDeregister(comm, handle);
                  };
                  // If it fails, an abort has released them.
                  clique->OnEachCommunicator(0, "releasing a window", release)
                      .IgnoreError();
                  nccl->ncclMemFree(std::exchange(block->data, nullptr));
                });
}

absl::Status Windows::Register() {
  const std::scoped_lock lock(mutex_);
  for (const std::weak_ptr<Block>& weak : std::exchange(unregistered_, {})) {
    const std::shared_ptr<Block> block = weak.lock();
    if (block == nullptr || block->data == nullptr) continue;
    SW_ASSIGN_OR_RETURN(const auto* nccl, SharedLibrary::Get<NcclWindows>());
    SW_RETURN_IF_ERROR(clique_->OnEachCommunicator(
        0, "registering a window (NCCL_WIN_ENABLE=0 does without)",
        [&](int lane, ncclComm_t comm) {
          return nccl->ncclCommWindowRegister(comm, block->data, block->bytes,
                                              &block->handles.at(lane),
                                              NCCL_WIN_COLL_SYMMETRIC);
        }));
  }
  return absl::OkStatus();
}

#else

bool Windows::Available() { return false; }

absl::StatusOr<Memory> Windows::Allocate(int64_t /*bytes*/) {
  return Internal("this build's NCCL has no windows");
}

absl::Status Windows::Register() { return absl::OkStatus(); }

#endif

}  // namespace shardwright::cuda
