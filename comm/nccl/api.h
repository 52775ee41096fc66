#ifndef SHARDWRIGHT_COMM_NCCL_API_H_
#define SHARDWRIGHT_COMM_NCCL_API_H_

#include <nccl.h>
#include <toolkit_folders.h>

#include "shardwright/runtime/shared_library.h"

namespace shardwright::cuda {

// The functions of NCCL that we call.
struct Nccl : SharedLibrary {
  Nccl() : SharedLibrary("libnccl.so.2", SW_NCCL_FOLDER, "ncclGetUniqueId") {}

  SW_IMPORT(ncclAllGather);
  SW_IMPORT(ncclAllReduce);
  SW_IMPORT(ncclCommAbort);
  SW_IMPORT(ncclCommGetAsyncError);
  SW_IMPORT(ncclCommInitRankConfig);
  SW_IMPORT(ncclGetErrorString);
  SW_IMPORT(ncclGetLastError);
  SW_IMPORT(ncclGetUniqueId);
  SW_IMPORT(ncclGetVersion);
  SW_IMPORT(ncclGroupEnd);
  SW_IMPORT(ncclGroupStart);
  SW_IMPORT(ncclRecv);
  SW_IMPORT(ncclReduceScatter);
  SW_IMPORT(ncclSend);
};

#ifdef NCCL_WIN_COLL_SYMMETRIC
// The optional functions, which NCCL has from 2.27 on.
struct NcclWindows : Nccl {
  SW_IMPORT(ncclCommWindowDeregister);
  SW_IMPORT(ncclCommWindowRegister);
  SW_IMPORT(ncclMemAlloc);
  SW_IMPORT(ncclMemFree);
};
#endif

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_COMM_NCCL_API_H_
