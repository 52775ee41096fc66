#include "shardwright/tests/runtime/tiers.h"

#include <cstdint>
#include <numeric>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/runtime/executor.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/programs.h"

namespace shardwright::testing {
namespace {

TEST_CASE("tensors take every route between the tiers") {
  CheckEveryRoute(JitterBackends(1).front());
}

TEST_CASE("throttled copies take turns, and their time") {
  CheckThrottles(JitterBackends(1).front());
}

TEST_CASE("a truncated scratch file fails the step") {
  CheckTruncationFailsTheStep(JitterBackends(1).front());
}

TEST_CASE("each tier is written and read between steps, unthrottled") {
  const Scratch folder;
  const std::vector<Backend> backends = JitterBackends(1);
  constexpr int64_t kBytes = 1 << 20;
  // At these rates a throttled copy would outlast the test's time limit.
  const RankResources rank = Must(RankResources::Create(
      backends[0], {{kBytes, kBytes, kBytes}, folder.path(), 1, 1}));
  Stream& stream = rank.stream(StreamId::kCompute);
  std::vector<int32_t> values(50001);
  std::iota(values.begin(), values.end(), 1);
  for (const Tier tier : kTiers) {
    CAPTURE(Name(tier));
    Must(rank.arenas->Write({8192, 4 * std::ssize(values), tier}, values.data(),
                            stream));
    std::vector<int32_t> read(values.size() - 7);
    Must(rank.arenas->Read({8192 + 28, 4 * std::ssize(read), tier}, read.data(),
                           stream));
    CHECK((read == std::vector(values.begin() + 7, values.end())));
  }
  int32_t padding = -1;
  Must(rank.arenas->Read({8192 + (4 * std::ssize(values)), 4, Tier::kDisk},
                         &padding, stream));
  CHECK(padding == 0);
}

TEST_CASE("a rank that offloads nothing has no streams for it") {
  const std::vector<Backend> backends = JitterBackends(1);
  const RankResources rank =
      Must(RankResources::Create(backends[0], {{.device = 256}}));
  CHECK(rank.Has(StreamId::kReduce));
  CHECK_FALSE(rank.Has(StreamId::kUpload));
  CHECK_FALSE(rank.Has(StreamId::kHost));
  CHECK_FALSE(rank.Has(StreamId::kWrite));
  const Program program = Compile("%x = fill : f32[1] @{stream=host}");
  CHECK(Executor::Bind(program, rank, {}).status().message() ==
        "the program needs a host arena of 256 bytes, and has 0");
}

}  // namespace
}  // namespace shardwright::testing
