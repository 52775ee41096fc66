#include "shardwright/runtime/executor.h"

#include <cstring>
#include <deque>
#include <future>
#include <memory>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/runtime/stretches.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/programs.h"

namespace shardwright {
namespace {

using testing::Compile;
using testing::Must;
using Floats = std::vector<float>;

constexpr int64_t kMaxMicroSteps = 6;

// Sums the squares of all micro-batches of both ranks, with a use of each
// stream, and padding.
constexpr std::string_view kSumOfSquares = R"(
  %x1 = input {name="x"} : f32[3]
  %y1 = mul %x1, %x1
  %p1 = copy %y1 : f32[4]
  %sum1 = reduce_scatter %p1 : f32[2] @{stream=reduce}
  middle:
  %x2 = input {name="x"} : f32[3]
  %y2 = mul %x2, %x2
  %p2 = copy %y2 : f32[4]
  %s2 = reduce_scatter %p2 : f32[2] @{stream=reduce}
  %sum2 = accumulate %sum1, %s2 @{stream=reduce}
  last:
  %x3 = input {name="x"} : f32[3]
  %y3 = mul %x3, %x3
  %p3 = copy %y3 : f32[4]
  %s3 = reduce_scatter %p3 : f32[2] @{stream=reduce}
  %sum3 = accumulate %sum2, %s3 @{stream=reduce}
  update:
  %all = all_gather %sum3 : f32[4] @{stream=gather}
  report %all {name="sum"}
)";

TEST_CASE("a stretch ends at an input, at a wait and at what is waited for") {
  const Program program = Compile(R"(
    %x = input {name="x"} : f32[4]
    %a = exp %x
    %b = exp %a
    %shard = reduce_scatter %b : f32[2] @{stream=reduce}
    %y = input {name="y"} : f32[2]
    %c = exp %y
    %d = exp %c
    %e = exp %d
    %f = add %e, %shard
    %g = exp %f
    %h = mul %g, %g
    %i = exp %h
    %all = all_gather %g : f32[4] @{stream=gather}
    done %b, %h, %i, %all
  )");
  CHECK(FindStretches(program) ==
        std::vector<Stretch>{{1, 2}, {5, 7}, {8, 9}, {10, 11}});
}

// Ranks on stalling streams, each with an executor of one program.
class Ranks {
 public:
  Ranks(int count, const Program& program, bool serial = false)
      : backends_(testing::JitterBackends(count)) {
    for (const Backend& backend : backends_) {
      resources_.push_back(
          Must(RankResources::Create(backend, {program.arena_bytes})));
      auto bound =
          Executor::Bind(program, resources_.back(), {kMaxMicroSteps, serial});
      status_.Update(bound.status());
      if (bound.ok()) executors_.push_back(*std::move(bound));
    }
  }

  const absl::Status& status() const { return status_; }
  Executor& operator[](int rank) { return *executors_.at(rank); }

  std::future<absl::Status> Start(int rank, int64_t micro_steps) {
    return std::async(std::launch::async,
                      [=, this] { return (*this)[rank].Run(micro_steps); });
  }

 private:
  std::vector<Backend> backends_;
  std::deque<RankResources> resources_;
  std::vector<std::unique_ptr<Executor>> executors_;
  absl::Status status_;
};

// Micro-batch m (from 1) of rank r is [m, r, 1].
Floats SumOfSquares(Ranks& ranks, int64_t micro_steps) {
  for (int rank = 0; rank < 2; ++rank) {
    for (int m = 0; m < micro_steps; ++m) {
      const Floats x = {static_cast<float>(m + 1), static_cast<float>(rank), 1};
      std::memcpy(ranks[rank].Input("x", m).data(), x.data(), 12);
    }
  }
  auto other = ranks.Start(1, micro_steps);
  Must(ranks[0].Run(micro_steps));
  Must(other.get());
  Floats sum(4);
  std::memcpy(sum.data(), ranks[1].Output("sum").data(), 16);
  return sum;
}

TEST_CASE("the middle section runs as often as each step asks") {
  for (const bool poison : {false, true}) {
    for (const bool serial : {false, true}) {
      CAPTURE(poison, serial);
      const Program program = Compile(kSumOfSquares, poison);
      Ranks ranks(2, program, serial);
      for (int repeat = 0; repeat < 5; ++repeat) {
        CHECK(SumOfSquares(ranks, 6) == Floats{182, 6, 12, 0});
        CHECK(SumOfSquares(ranks, 2) == Floats{10, 2, 4, 0});
        CHECK(SumOfSquares(ranks, 3) == Floats{28, 3, 6, 0});
      }
    }
  }
}

TEST_CASE("state lasts from step to step") {
  const Program program = Compile(R"(
    %w = state {name="w"} : f32[1]
    %zero = fill : f32[1]
    %old = add %w, %zero
    report %old {name="w"}
    %two = fill {value=2} : f32[1]
    %new = accumulate %w, %two
  )");
  Ranks ranks(1, program);
  Floats seen(3);
  for (float& w : seen) {
    Must(ranks[0].Run(1));
    std::memcpy(&w, ranks[0].Output("w").data(), sizeof(w));
  }
  CHECK(seen[1] - seen[0] == 2);
  CHECK(seen[2] - seen[0] == 4);
}

TEST_CASE("one rank's failure ends the other's run, and is named there") {
  const Program program = Compile(kSumOfSquares);
  Ranks ranks(2, program);
  auto waiting = ranks.Start(0, 3);
  CHECK(ranks[1].Run(kMaxMicroSteps + 1).message() ==
        "rank 1: the program cannot run 7 micro-steps");
  CHECK(waiting.get().message() ==
        "rank 0: reduce_scatter: rank 1: the program cannot run 7 micro-steps");
}

TEST_CASE("a program does not bind to another number of ranks") {
  const Program program = Compile(kSumOfSquares);
  CHECK(Ranks(3, program).status().message() ==
        "reduce_scatter: was compiled for 2 ranks, not 3");
}

}  // namespace
}  // namespace shardwright
