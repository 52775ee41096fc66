#include "shardwright/comm/in_process.h"

#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/jitter.h"

namespace shardwright {
namespace {

using testing::Must;
using Floats = std::vector<float>;
using Work = std::function<absl::Status(int rank, Communicator&, Stream&)>;

// Runs `work` for each rank on a thread of its own, with a stalling stream.
std::vector<absl::Status> OnRanks(int count, const Work& work) {
  std::deque<testing::JitterDevice> devices;
  std::vector<std::unique_ptr<KernelLibrary>> kernels;
  std::vector<InProcessRank> members;
  std::vector<std::unique_ptr<Stream>> streams;
  for (int rank = 0; rank < count; ++rank) {
    members.push_back({&devices.emplace_back(1, rank),
                       kernels.emplace_back(cpu::MakeKernelLibrary()).get()});
    streams.push_back(Must(devices.back().CreateStream(StreamKind::kTransfer)));
  }
  const auto communicators = Must(ConnectInProcess(members));
  std::vector<absl::Status> statuses(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; ++rank) {
    threads.emplace_back([&, rank] {
      statuses[rank] = work(rank, *communicators[rank], *streams[rank]);
      statuses[rank].Update(streams[rank]->Synchronize());
    });
  }
  threads.clear();
  return statuses;
}

Transfer Between(const Floats& from, Floats& to) {
  return {DType::kF32, from.data(), to.data(),
          std::max(std::ssize(from), std::ssize(to))};
}

// Launches a collective, and at once wipes its operand, as a caller may.
absl::Status LaunchAndWipe(Communicator& communicator, Stream& stream,
                           CollectiveKind kind, Floats& from, Floats& to) {
  absl::Status status =
      communicator.Launch(kind, {{Between(from, to)}}, stream);
  status.Update(stream.Memset(from.data(), 0xff, 4 * std::ssize(from)));
  return status;
}

TEST_CASE("gathers and reduce-scatters follow each other safely") {
  constexpr int kRounds = 40;
  // Rank r's shard in round i is [i, r].
  std::vector shards(3, std::vector<Floats>(kRounds));
  std::vector wholes(3, std::vector(kRounds, Floats(6)));
  std::vector sums(3, std::vector(kRounds, Floats(2)));
  std::vector<Traffic> traffic(3);
  const auto work = [&](int r, Communicator& communicator, Stream& stream) {
    absl::Status status;
    for (int i = 0; i < kRounds; ++i) {
      shards[r][i] = {static_cast<float>(i), static_cast<float>(r)};
      status.Update(LaunchAndWipe(communicator, stream,
                                  CollectiveKind::kAllGather, shards[r][i],
                                  wholes[r][i]));
      status.Update(LaunchAndWipe(communicator, stream,
                                  CollectiveKind::kReduceScatter, wholes[r][i],
                                  sums[r][i]));
    }
    traffic[r] = communicator.traffic();
    return status;
  };
  for (const absl::Status& status : OnRanks(3, work)) Must(status);
  for (int r = 0; r < 3; ++r) {
    for (int i = 0; i < kRounds; ++i) {
      CHECK(sums[r][i] ==
            Floats{static_cast<float>(3 * i), static_cast<float>(3 * r)});
    }
    CHECK(traffic[r] == Traffic{24 * kRounds,
                                24 * kRounds,
                                0,
                                {{{MeshAxis::kShard}, 48 * kRounds}}});
  }
}

TEST_CASE("a grouped all-reduce takes any sizes, and adds in rank order") {
  // In fp32, 1e8 + 1 - 1e8 + 1 is 1 from the left, and 0 from the right.
  std::vector<Floats> one = {{1e8}, {1}, {-1e8}, {1}};
  std::vector five(4, Floats{1, 2, 3, 4, 5});
  const auto work = [&](int r, Communicator& communicator, Stream& stream) {
    return communicator.Launch(
        CollectiveKind::kAllReduce,
        {{Between(one[r], one[r]), Between(five[r], five[r])}}, stream);
  };
  for (const absl::Status& status : OnRanks(4, work)) Must(status);
  CHECK(one == std::vector(4, Floats{1}));
  CHECK(five == std::vector(4, Floats{4, 8, 12, 16, 20}));
}

TEST_CASE("an all-to-all gives each rank its run of every operand") {
  std::vector<Floats> sent = {
      {0, 1, 2, 3, 4, 5}, {10, 11, 12, 13, 14, 15}, {20, 21, 22, 23, 24, 25}};
  std::vector received(3, Floats(6));
  std::vector<Traffic> traffic(3);
  const auto work = [&](int r, Communicator& communicator, Stream& stream) {
    const absl::Status status = LaunchAndWipe(
        communicator, stream, CollectiveKind::kAllToAll, sent[r], received[r]);
    traffic[r] = communicator.traffic();
    return status;
  };
  for (const absl::Status& status : OnRanks(3, work)) Must(status);
  CHECK(received == std::vector<Floats>{{0, 1, 10, 11, 20, 21},
                                        {2, 3, 12, 13, 22, 23},
                                        {4, 5, 14, 15, 24, 25}});
  CHECK(traffic ==
        std::vector(3, Traffic{.exchanged_bytes = 24,
                               .by_group = {{{MeshAxis::kShard}, 24}}}));
}

TEST_CASE("ranks that disagree fail, and touch nothing") {
  std::vector<Floats> data = {{1, 1}, {1, 1}, {1, 1, 1}};
  const auto work = [&](int r, Communicator& communicator, Stream& stream) {
    return communicator.Launch(CollectiveKind::kAllReduce,
                               {{Between(data[r], data[r])}}, stream);
  };
  for (const absl::Status& status : OnRanks(3, work)) {
    CHECK(status.message().ends_with("launched different collectives"));
  }
  CHECK(data[0] == Floats{1, 1});
}

TEST_CASE("an abort releases the ranks that wait") {
  std::vector data(3, Floats{1});
  const auto work = [&](int r, Communicator& communicator, Stream& stream) {
    if (r == 2) communicator.Abort(absl::InternalError("rank 2 gave up"));
    return communicator.Launch(CollectiveKind::kAllReduce,
                               {{Between(data[r], data[r])}}, stream);
  };
  for (const absl::Status& status : OnRanks(3, work)) {
    CHECK(status.message() == "rank 2 gave up");
  }
}

}  // namespace
}  // namespace shardwright
