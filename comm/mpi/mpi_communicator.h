#ifndef SHARDWRIGHT_COMM_MPI_MPI_COMMUNICATOR_H_
#define SHARDWRIGHT_COMM_MPI_MPI_COMMUNICATOR_H_

#include <memory>

#include "shardwright/comm/mpi/messages.h"
#include "shardwright/runtime/communicator.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::mpi {

// A communicator for the streams of a CpuDevice. MPI only moves bytes, and
// `kernels` sums them in rank order, so the results have the bits of the
// in-process communicator's. Collectives on different streams overlap.
std::unique_ptr<Communicator> MakeCommunicator(const Channel& channel,
                                               KernelLibrary& kernels);

}  // namespace shardwright::mpi

#endif  // SHARDWRIGHT_COMM_MPI_MPI_COMMUNICATOR_H_
