// The communicator that the platform picks: NCCL where each rank has a GPU, and
// otherwise the in-process one.

#include <functional>
#include <thread>

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/base/bfloat16.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/nccl/nccl_communicator.h"
#include "shardwright/tests/cuda/gpus.h"

namespace shardwright::cuda {
namespace {

using Floats = std::vector<float>;
using Halves = std::vector<uint16_t>;

// Calls body(rank) on a thread for each rank, and gives their results.
std::vector<absl::Status> OnEachRank(
    int ranks, const std::function<absl::Status(int)>& body) {
  std::vector<absl::Status> results(ranks);
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    threads.emplace_back([&, rank] { results[rank] = body(rank); });
  }
  for (std::thread& thread : threads) thread.join();
  return results;
}

// first, first + step, ...
Floats Ramp(int count, int first, int step) {
  Floats values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = static_cast<float>(first + (i * step));
  }
  return values;
}

Halves Narrow(const Floats& values) {
  Halves halves;
  for (const float value : values) halves.push_back(FloatToBFloat16(value));
  return halves;
}

// One rank's operands and results for a group of two gathers on one stream, and
// a reduce-scatter, an all-reduce and an all-to-all on another.
struct Operands {
  Operands(const Backend& backend, int rank, int ranks)
      : shard(Upload(backend, Ramp(3, 3 * rank, 1))),
        whole(Upload(backend, Floats(size_t{3} * ranks))),
        narrow_shard(Upload(backend, Narrow(Ramp(1, rank, 1)))),
        narrow_whole(Upload(backend, Halves(ranks))),
        gradient(Upload(backend, Ramp(5 * ranks, rank, 10))),
        reduced(Upload(backend, Floats(5))),
        total(Upload(backend, Ramp(7, rank, 10))),
        sent(Upload(backend, Ramp(2 * ranks, rank, ranks))),
        received(Upload(backend, Floats(size_t{2} * ranks))),
        gather(NewStream(backend, StreamKind::kTransfer)),
        reduce(NewStream(backend, StreamKind::kTransfer)) {}

  absl::Status Exchange(Communicator& communicator) const {
    const int64_t n = communicator.size();
    const Transfer gathers[] = {
        {DType::kF32, shard.get(), whole.get(), 3 * n},
        {DType::kBF16, narrow_shard.get(), narrow_whole.get(), n}};
    const Transfer scatter[] = {
        {DType::kF32, gradient.get(), reduced.get(), 5 * n}};
    const Transfer sum[] = {{DType::kF32, total.get(), total.get(), 7}};
    SW_RETURN_IF_ERROR(
        communicator.Launch(CollectiveKind::kReduceScatter, scatter, *reduce));
    SW_RETURN_IF_ERROR(
        communicator.Launch(CollectiveKind::kAllGather, gathers, *gather));
    SW_RETURN_IF_ERROR(
        communicator.Launch(CollectiveKind::kAllReduce, sum, *reduce));
    const Transfer runs[] = {{DType::kF32, sent.get(), received.get(), 2 * n}};
    SW_RETURN_IF_ERROR(
        communicator.Launch(CollectiveKind::kAllToAll, runs, *reduce));
    // Later work may overwrite an operand.
    SW_RETURN_IF_ERROR(gather->Memset(shard.get(), 0xff, 3 * sizeof(float)));
    SW_RETURN_IF_ERROR(communicator.Synchronize(*gather));
    return communicator.Synchronize(*reduce);
  }

  Memory shard, whole, narrow_shard, narrow_whole, gradient, reduced, total,
      sent, received;
  std::unique_ptr<Stream> gather, reduce;
};

std::vector<Operands> OperandsOf(const std::vector<Backend>& backends) {
  const int ranks = static_cast<int>(backends.size());
  std::vector<Operands> operands;
  operands.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    operands.emplace_back(backends[rank], rank, ranks);
  }
  return operands;
}

void CheckCollectives(const std::vector<Backend>& backends) {
  const int n = static_cast<int>(backends.size());
  const std::vector<Operands> operands = OperandsOf(backends);
  const std::vector<absl::Status> results = OnEachRank(n, [&](int rank) {
    return operands[rank].Exchange(*backends[rank].communicator);
  });
  const int sum_of_ranks = n * (n - 1) / 2;
  for (int rank = 0; rank < n; ++rank) {
    CAPTURE(n, rank);
    REQUIRE(results[rank] == absl::OkStatus());
    const Operands& own = operands[rank];
    Stream& stream = *own.gather;
    CHECK(Download<float>(stream, own.whole.get(), int64_t{3} * n) ==
          Ramp(3 * n, 0, 1));
    CHECK(Download<uint16_t>(stream, own.narrow_whole.get(), n) ==
          Narrow(Ramp(n, 0, 1)));
    CHECK(Download<float>(stream, own.reduced.get(), 5) ==
          Ramp(5, sum_of_ranks + (50 * n * rank), 10 * n));
    CHECK(Download<float>(stream, own.total.get(), 7) ==
          Ramp(7, sum_of_ranks, 10 * n));
    Floats runs;
    for (int peer = 0; peer < n; ++peer) {
      for (const float value : Ramp(2, peer + (2 * n * rank), n))
        runs.push_back(value);
    }
    CHECK(Download<float>(stream, own.received.get(), int64_t{2} * n) == runs);
  }
}

TEST_CASE("collectives on two streams give each rank its result", "[comm]") {
  CheckCollectives(OpenRanks(GENERATE(1, 2, 3)));
}

// All of NCCL that a machine with one GPU can run.
TEST_CASE("NCCL connects a single rank", "[comm][nccl]") {
  std::vector<Backend> backends = OpenRanks(1);
  backends[0].communicator = std::move(Must(ConnectNccl(1, kTimeout))[0]);
  CheckCollectives(backends);
}

TEST_CASE("an abort releases the rank that waits", "[comm]") {
  const std::vector<Backend> backends = OpenRanks(2);
  const std::vector<Operands> operands = OperandsOf(backends);
  const auto exchange = [&](int rank) {
    return operands[rank].Exchange(*backends[rank].communicator);
  };
  // NCCL's first collective waits for the other rank on the host, and later
  // ones on the GPU.
  if (GENERATE(false, true)) {
    REQUIRE(OnEachRank(2, exchange) == std::vector(2, absl::OkStatus()));
  }
  const absl::Status reason = absl::DataLossError("rank 1 failed");
  CHECK(OnEachRank(2, [&](int rank) {
          if (rank == 0) return exchange(0);
          // Either order must work. This makes the harder one likely.
          std::this_thread::sleep_for(std::chrono::milliseconds(50));
          backends[1].communicator->Abort(reason);
          backends[1].communicator->Abort(absl::UnknownError("a later reason"));
          return exchange(1);
        }) == std::vector(2, reason));
}

}  // namespace
}  // namespace shardwright::cuda
