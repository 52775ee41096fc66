#include "shardwright/kernels/cpu/families.h"

#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright::cpu {

int ThreadsOf(const KernelCall& call) {
  return static_cast<const CpuStream*>(call.stream)->threads();
}

absl::Status CheckWorkspace(const KernelCall& call, int64_t bytes) {
  if (bytes <= std::ssize(call.workspace)) return absl::OkStatus();
  return Internal("the CPU kernel for ", call.op, " needs ", bytes,
                  " bytes of workspace, and has ", call.workspace.size());
}

Work InTurn(Work first, Work second) {
  return
      [first = std::move(first), second = std::move(second)](ThreadPool& pool) {
        SW_RETURN_IF_ERROR(first(pool));
        return second(pool);
      };
}

}  // namespace shardwright::cpu
