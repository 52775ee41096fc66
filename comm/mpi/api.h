#ifndef SHARDWRIGHT_COMM_MPI_API_H_
#define SHARDWRIGHT_COMM_MPI_API_H_

#define MPICH_SKIP_MPICXX
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#include <mpi_location.h>
#include <unistd.h>

#include <mutex>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/base/status.h"
#include "shardwright/runtime/shared_library.h"

namespace shardwright::mpi {

// The functions of MPI that we call. It is opened at first use, which keeps its
// signal handlers and memory hooks out of a process that runs alone.
struct Mpi : SharedLibrary {
  // Opens the build's own MPI library, or on another machine any with the same
  // ABI.
  Mpi()
      : SharedLibrary(
            access(SW_MPI_LIBRARY, F_OK) == 0 ? SW_MPI_LIBRARY : SW_MPI_SONAME,
            "", "MPI_Initialized") {}

  absl::Status Check(int result, std::string_view what) const {
    if (result == MPI_SUCCESS) return absl::OkStatus();
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(result, text, &length);
    return Internal(what, ": MPI failed: ", text);
  }

  SW_IMPORT(MPI_Abort);
  SW_IMPORT(MPI_Comm_dup);
  SW_IMPORT(MPI_Comm_rank);
  SW_IMPORT(MPI_Comm_set_errhandler);
  SW_IMPORT(MPI_Comm_size);
  SW_IMPORT(MPI_Error_string);
  SW_IMPORT(MPI_Finalize);
  SW_IMPORT(MPI_Finalized);
  SW_IMPORT(MPI_Init_thread);
  SW_IMPORT(MPI_Initialized);
  SW_IMPORT(MPI_Irecv);
  SW_IMPORT(MPI_Isend);
  SW_IMPORT(MPI_Query_thread);
  SW_IMPORT(MPI_Test);

#ifdef OPEN_MPI
  // Open MPI's handles are the addresses of the library's variables.
  static constexpr bool kIsOpenMpi = true;
  MPI_Comm world = static_cast<MPI_Comm>(Find("ompi_mpi_comm_world"));
  MPI_Datatype byte = static_cast<MPI_Datatype>(Find("ompi_mpi_byte"));
  MPI_Errhandler errors_return =
      static_cast<MPI_Errhandler>(Find("ompi_mpi_errors_return"));
#else
  static constexpr bool kIsOpenMpi = false;
  MPI_Comm world = MPI_COMM_WORLD;
  MPI_Datatype byte = MPI_BYTE;
  MPI_Errhandler errors_return = MPI_ERRORS_RETURN;
#endif

  // Held for each call that moves messages, so MPI_THREAD_SERIALIZED is enough.
  // No call that waits for another process is made while a stream is running.
  mutable std::mutex mutex;
};

}  // namespace shardwright::mpi

#endif  // SHARDWRIGHT_COMM_MPI_API_H_
