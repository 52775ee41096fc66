// The rig notices the mistakes that it is there to notice.

#include "shardwright/tests/rig/rig.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/rig/cuda_language.h"
// After the language.
#include "shardwright/kernels/cuda/launch.h"

namespace shardwright::cuda {
namespace {

// Runs body(result) in `grid`, and gives the number that it leaves there.
template <typename Body>
absl::StatusOr<float> RunKernel(const rig::Options& options, const Grid& grid,
                                Body body) {
  rig::Configure(options);
  const std::vector<Backend> ranks = OpenRanks(1);
  const Memory memory = Upload(ranks[0], std::vector<float>{0});
  const auto stream = NewStream(ranks[0]);
  auto* result = reinterpret_cast<float*>(memory.get());
  SW_ASSIGN_OR_RETURN(const Kernel kernel,
                      BindGrid(*stream, grid, [=] { body(result); }));
  SW_RETURN_IF_ERROR(kernel());
  SW_RETURN_IF_ERROR(stream->Synchronize());
  return Download<float>(*stream, result, 1)[0];
}

TEST_CASE("threads and shuffles add up") {
  for (const bool reverse : {false, true}) {
    CHECK(Must(RunKernel({.reverse = reverse}, {3, 64}, [](float* sum) {
            const auto own = static_cast<float>(GridIndex());
            const float other = __shfl_xor_sync(kAllLanes, own, 1);
            if (ThreadIndex() % 2 == 0) *sum += other;
          })) == 96 * 96);  // The odd numbers below 192.
  }
}

TEST_CASE("a missing barrier shows in one of the two orders") {
  const auto pass = [](bool barrier, bool reverse) {
    return Must(RunKernel({.reverse = reverse}, {1, 64, 4}, [=](float* result) {
      if (ThreadIndex() == 0) *SharedFloats() = 5;
      if (barrier) __syncthreads();
      if (ThreadIndex() == 63) *result = *SharedFloats();
    }));
  };
  CHECK(pass(true, false) == 5);
  CHECK(pass(true, true) == 5);
  CHECK(pass(false, false) == 5);
  CHECK(std::isnan(pass(false, true)));
}

TEST_CASE("a kernel that breaks a rule fails") {
  const auto fails = [](const Grid& grid, void (*body)(float*)) {
    return !RunKernel({}, grid, body).ok();
  };
  const auto nothing = [](float* /*result*/) {};
  CHECK_FALSE(fails({1, 64, 99 << 10}, nothing));
  CHECK(fails({1, 64, 100 << 10}, nothing));
  CHECK(fails({0, 64}, nothing));
  CHECK(fails({1, 1025}, nothing));
  CHECK(fails({1, 64, 8}, [](float* /*result*/) { SharedFloats()[2] = 0; }));
  CHECK(fails({1, 64}, [](float* /*result*/) {
    if (ThreadIndex() < 32) __syncthreads();
  }));
  CHECK(fails({1, 64}, [](float* /*result*/) {
    if (ThreadIndex() != 40) __syncwarp();
  }));
}

TEST_CASE("a host stream that waits for a failed kernel does not hang") {
  rig::Configure({});
  const std::vector<Backend> ranks = OpenRanks(1);
  const auto event = Must(ranks[0].device->CreateEvent());
  const auto stream = NewStream(ranks[0]);
  const auto host = Must(ranks[0].device->CreateHostStream(1));
  const Kernel kernel = Must(BindGrid(*stream, {1, 64}, [] {
    if (ThreadIndex() < 32) __syncthreads();
  }));
  Must(kernel());
  Must(stream->Record(*event));
  Must(host->Wait(*event));
  Must(host->Record(*event));
  Must(stream->Wait(*event));
  CHECK(host->Synchronize().message() ==
        "cudaStreamSynchronize: unspecified launch failure");
}

TEST_CASE("work that nothing waits for has not happened") {
  rig::Configure({});
  const std::vector<Backend> ranks = OpenRanks(1);
  const Memory memory = Upload(ranks[0], std::vector<uint8_t>{1});
  const auto writer = NewStream(ranks[0]);
  Must(writer->Memset(memory.get(), 2, 1));
  CHECK(Download<uint8_t>(*NewStream(ranks[0]), memory.get(), 1)[0] == 1);
  CHECK(Download<uint8_t>(*writer, memory.get(), 1)[0] == 2);
}

TEST_CASE("host and device memory are not interchangeable") {
  rig::Configure({});
  const std::vector<Backend> ranks = OpenRanks(1);
  const Memory memory = Upload(ranks[0], std::vector<float>{1});
  const auto stream = NewStream(ranks[0]);
  double host = 0;
  CHECK_FALSE(stream->Memset(&host, 0, sizeof(host)).ok());
  CHECK_FALSE(stream->Copy(&host, memory.get(), sizeof(host)).ok());

  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(SIGSEGV, SIG_DFL);
    _exit(static_cast<int>(*memory));
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WTERMSIG(status) == SIGSEGV);
}

}  // namespace
}  // namespace shardwright::cuda
