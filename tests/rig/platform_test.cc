// The CUDA platform on machines that only the rig can provide.

#include <chrono>
#include <future>
#include <thread>

#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/rig/rig.h"

namespace shardwright::cuda {
namespace {

using testing::CheckRefused;

constexpr int64_t kGiB = int64_t{1} << 30;

TEST_CASE("ranks share the memory and the reserve of their GPU") {
  rig::Configure({.gpus = 4, .gpu_bytes = 80 * kGiB});
  const auto check = [](std::optional<int> wanted, int ranks, int64_t capacity,
                        int64_t reserved) {
    const Machine machine = Must(Describe(wanted));
    CHECK(machine.target.device == DeviceKind::kCuda);
    CHECK(machine.target.ranks == ranks);
    CHECK(machine.capacity_bytes == capacity);
    CHECK(machine.target.reserved_bytes == reserved);
  };
  check(std::nullopt, 4, 80 * kGiB, 2 * kGiB);
  check(1, 1, 80 * kGiB, kGiB);
  check(5, 5, 40 * kGiB, kGiB / 2);
}

TEST_CASE("a machine that cannot train says why") {
  rig::Configure({.driver_version = 0});
  CheckRefused(Describe().status(), {"no NVIDIA driver", "device: cpu"});
  rig::Configure({.driver_version = 11080});
  CheckRefused(Describe().status(), {"driver is for CUDA 11.8"});
  rig::Configure({.gpus = 0});
  CheckRefused(Describe().status(), {"sees none", "CUDA_VISIBLE_DEVICES"});
  rig::Configure({.architecture = 70});
  CheckRefused(Describe().status(), {"GPU 0", "compute capability 7.0"});
}

TEST_CASE("tests skip only where there is no GPU at all") {
  const auto skips = [](const rig::Options& machine) {
    rig::Configure(machine);
    return IsAbsence(Describe().status());
  };
  CHECK(skips({.driver_version = 0}));
  CHECK(skips({.gpus = 0}));
  CHECK_FALSE(skips({.driver_version = 11080}));
  CHECK_FALSE(skips({.architecture = 70}));
}

// Two ranks, each with a number to sum.
struct TwoRanks {
  static std::vector<Backend> Open() {
    rig::Configure({});
    return OpenRanks(2);
  }

  absl::Status Sum(int rank) const {
    const Transfer sum[] = {
        {DType::kF32, values[rank].get(), values[rank].get(), 1}};
    return ranks[rank].communicator->Launch(CollectiveKind::kAllReduce, sum,
                                            *streams[rank]);
  }

  std::vector<Backend> ranks = Open();
  Memory values[2] = {Upload(ranks[0], std::vector<float>{1}),
                      Upload(ranks[1], std::vector<float>{2})};
  std::unique_ptr<Stream> streams[2] = {NewStream(ranks[0]),
                                        NewStream(ranks[1])};
};

TEST_CASE_METHOD(TwoRanks,
                 "no thread launches a collective ahead of the others") {
  const auto launch = [&](int rank) {
    return std::async(std::launch::async, [this, rank] { return Sum(rank); });
  };
  // NCCL itself holds the first collective on the host, and no later one.
  std::future<absl::Status> early = launch(0);
  CHECK(launch(1).get() == absl::OkStatus());
  CHECK(early.get() == absl::OkStatus());
  for (int rank = 0; rank < 2; ++rank)
    Must(ranks[rank].communicator->Synchronize(*streams[rank]));

  early = launch(0);
  CHECK(early.wait_for(std::chrono::milliseconds(200)) ==
        std::future_status::timeout);
  ranks[1].communicator->Abort(absl::InternalError("rank 1 failed"));
  CHECK(early.get().message() == "rank 1 failed");
}

TEST_CASE("options that a GPU cannot honour are refused") {
  rig::Configure({.peer_access = false});
  CheckRefused(Describe(1, 4).status(), {"threads is 4", "no meaning"});
  CheckRefused(Describe(65).status(), {"ranks is 65", "at most 64"});
  CheckRefused(FindPlatform(DeviceKind::kCuda)
                   ->Open(Must(Describe(3)).target, kTimeout)
                   .status(),
               {"GPU 0 cannot reach GPU 1", "at most 2"});
}

TEST_CASE_METHOD(TwoRanks,
                 "a network error ends Synchronize, and reaches every rank") {
  absl::Status other;
  std::thread thread([&] { other = Sum(1); });
  CHECK(Sum(0) == absl::OkStatus());
  thread.join();
  CHECK(other == absl::OkStatus());

  rig::Configure({.network_down = true});
  const absl::Status error = ranks[0].communicator->Synchronize(*streams[0]);
  CHECK(error.message().starts_with("NCCL on rank 0: remote process"));
  CHECK(ranks[1].communicator->Synchronize(*streams[1]) == error);
  CHECK(Sum(1) == error);
}

}  // namespace
}  // namespace shardwright::cuda
