#include "shardwright/comm/mpi/mpi_job.h"

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

#include "shardwright/comm/mpi/messages.h"
#include "shardwright/comm/mpi/mpi_communicator.h"

namespace shardwright::mpi {
namespace {

constexpr std::string_view kJoining = "joining the other ranks";

class MpiJob : public LaunchedJob {
 public:
  MpiJob(const Mpi* mpi, Launcher launcher, Seconds timeout, bool owns_mpi)
      : LaunchedJob(std::move(launcher), timeout),
        mpi_(mpi),
        owns_mpi_(owns_mpi) {}

  absl::Status Connect() {
    for (MPI_Comm* comm : {&exchanges_, &collectives_}) {
      SW_RETURN_IF_ERROR(
          mpi_->Check(mpi_->MPI_Comm_dup(mpi_->world, comm), kJoining));
      SW_RETURN_IF_ERROR(mpi_->Check(
          mpi_->MPI_Comm_set_errhandler(*comm, mpi_->errors_return), kJoining));
    }
    if (owns_mpi_) on_exit(EndAtExit, this);
    return absl::OkStatus();
  }

  void Leave() override {
    if (!owns_mpi_ || IsFinalized()) return;
    const Watchdog watchdog(timeout(), WithRank(process(), "leaving MPI"));
    mpi_->MPI_Finalize();
  }

  [[noreturn]] void Kill(int exit_status) override {
    // mpiexec drops the output that it has not passed on yet.
    std::fflush(nullptr);
    std::this_thread::sleep_for(Seconds(0.2));
    const Watchdog watchdog(
        Seconds(5), Internal(WithRank(process(), "MPI did not abort in time")));
    mpi_->MPI_Abort(mpi_->world, exit_status);
    std::_Exit(exit_status);
  }

  absl::StatusOr<std::unique_ptr<Communicator>> ConnectCpu(
      KernelLibrary& kernels) override {
    return MakeCommunicator({mpi_, collectives_, this}, kernels);
  }

 private:
  absl::StatusOr<std::vector<std::string>> Gather(std::string_view purpose,
                                                  std::string_view mine,
                                                  Seconds limit) override {
    Messages sends({mpi_, exchanges_, this}, /*tag=*/0, std::string(purpose));
    Messages receives = sends;
    std::vector<int64_t> sizes(processes(), std::ssize(mine));
    for (int peer = 0; peer < processes(); ++peer) {
      if (peer == process()) continue;
      sends.Send(peer, &sizes[process()], sizeof(int64_t));
      sends.Send(peer, mine.data(), std::ssize(mine));
      receives.Receive(peer, &sizes[peer], sizeof(int64_t));
    }
    SW_RETURN_IF_ERROR(receives.Wait(limit));
    std::vector<std::string> all(processes());
    all[process()] = mine;
    for (int peer = 0; peer < processes(); ++peer) {
      if (peer == process()) continue;
      all[peer].resize(sizes[peer]);
      receives.Receive(peer, all[peer].data(), sizes[peer]);
    }
    SW_RETURN_IF_ERROR(receives.Wait(limit));
    SW_RETURN_IF_ERROR(sends.Wait(limit));
    return all;
  }

  bool IsFinalized() const {
    int finalized = 0;
    mpi_->MPI_Finalized(&finalized);
    return finalized != 0;
  }

  // For a program that knows nothing of jobs.
  static void EndAtExit(int exit_status, void* self) {
    auto& job = *static_cast<MpiJob*>(self);
    if (job.IsFinalized()) return;
    const std::string message =
        exit_status == 0 ? "" : absl::StrCat("exit status ", exit_status);
    if (!job.End({exit_status, message}, /*patient=*/false).ok()) {
      job.Kill(exit_status == 0 ? 1 : exit_status);
    }
    job.Leave();
  }

  const Mpi* mpi_;
  bool owns_mpi_;
  MPI_Comm exchanges_ = {};
  MPI_Comm collectives_ = {};
};

// An MPI that finds no process manager of its kind runs alone, or crashes.
absl::Status CheckLauncher(const Launcher& launcher) {
  if (launcher.kind == Launcher::Kind::kOpenMpi && !Mpi::kIsOpenMpi) {
    return absl::UnavailableError("this program was built for another MPI");
  }
  if (launcher.has_pmi) return absl::OkStatus();
  return absl::UnavailableError(
      launcher.kind == Launcher::Kind::kSlurm
          ? "srun has none without --mpi=pmi2 or --mpi=pmix"
          : "that launcher has none behind it");
}

}  // namespace

absl::StatusOr<std::string> LocateLibrary() {
  return SharedLibrary::Locate<Mpi>();
}

absl::StatusOr<LaunchedJob*> Join(const Launcher& launcher, Seconds timeout) {
  SW_RETURN_IF_ERROR(CheckLauncher(launcher));
  const absl::StatusOr<const Mpi*> library = Mpi::Get<Mpi>();
  if (!library.ok()) return absl::UnavailableError(library.status().message());
  const Mpi* mpi = *library;

  const Watchdog watchdog(timeout, WithRank(launcher.rank, kJoining));
  int initialized = 0;
  int threading = MPI_THREAD_SINGLE;
  mpi->MPI_Initialized(&initialized);
  SW_RETURN_IF_ERROR(
      mpi->Check(initialized != 0
                     ? mpi->MPI_Query_thread(&threading)
                     : mpi->MPI_Init_thread(nullptr, nullptr,
                                            MPI_THREAD_SERIALIZED, &threading),
                 kJoining));
  Launcher world = launcher;
  mpi->MPI_Comm_rank(mpi->world, &world.rank);
  mpi->MPI_Comm_size(mpi->world, &world.size);
  if (world.size == 1) {
    if (initialized == 0) mpi->MPI_Finalize();
    if (launcher.size == 0) return nullptr;
    return absl::UnavailableError(
        "this program's MPI sees only one, so it is not the launcher's");
  }
  if (threading < MPI_THREAD_SERIALIZED) {
    return Invalid(
        "MPI allows calls from one thread only; initialise it with "
        "MPI_Init_thread and MPI_THREAD_SERIALIZED or more");
  }
  auto job = std::make_unique<MpiJob>(mpi, std::move(world), timeout,
                                      initialized == 0);
  SW_RETURN_IF_ERROR(job->Connect());
  return job.release();
}

}  // namespace shardwright::mpi
