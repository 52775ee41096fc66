// Buffer assignment, event derivation, and the verifier that checks them.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/race_verifier.h"
#include "shardwright/ir/text.h"
#include "shardwright/ir/verifier.h"
#include "shardwright/passes/memory/buffers.h"
#include "shardwright/passes/memory/events.h"
#include "shardwright/passes/memory/packing.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::Must;
using Waits = std::vector<int>;

Program Place(std::string_view text) {
  const Graph graph = Must(ParseGraph(text));
  Must(VerifyGraph(graph));
  Program program = Must(AssignBuffers(graph, Must(AnalyzeLiveness(graph, {})),
                                       LayOutState(graph)));
  DeriveEvents(program);
  Must(VerifyProgram(program));
  return program;
}

int64_t OffsetOf(const Program& program, int instruction) {
  return program.instructions[instruction].outputs[0].offset;
}

void CheckObjects(const Program& program, std::string_view words) {
  const std::string message(VerifyProgram(program).message());
  INFO(message);
  CHECK(absl::StrContains(message, words));
}

TEST_CASE("lifetimes that overlap never share a byte") {
  std::mt19937 random(1);
  std::vector<Lifetime> lifetimes;
  std::vector<int64_t> live(130);
  for (int i = 0; i < 300; ++i) {
    const auto first = static_cast<int>(random() % 100);
    const auto last = static_cast<int>(first + (random() % 30));
    const auto bytes = static_cast<int64_t>(1 + (random() % 100000));
    lifetimes.push_back({bytes, first, last});
    for (int t = first; t <= last; ++t) live[t] += bytes;
  }
  const Packing packing = Pack(lifetimes);
  int clashes = 0;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const Lifetime& a = lifetimes[i];
      const Lifetime& b = lifetimes[j];
      if (a.first <= b.last && b.first <= a.last &&
          packing.offsets[i] < packing.offsets[j] + b.bytes &&
          packing.offsets[j] < packing.offsets[i] + a.bytes) {
        ++clashes;
      }
    }
  }
  CHECK(clashes == 0);
  CHECK(packing.bytes < std::ranges::max(live) * 5 / 4);
}

TEST_CASE("a run is packed with no gap, and its members keep their lifetimes") {
  // The last lies where the run's short-lived member did.
  const std::vector<Lifetime> few = {{512, 0, 9}, {1024, 0, 1}, {1024, 2, 9}};
  CHECK(Pack(few, {{0, 1}}).offsets == std::vector<int64_t>{0, 512, 512});

  std::mt19937 random(2);
  std::vector<Lifetime> lifetimes;
  std::vector<std::vector<int>> runs;
  for (int i = 0; i < 300; ++i) {
    const auto first = static_cast<int>(random() % 60);
    lifetimes.push_back({static_cast<int64_t>(16 * (1 + (random() % 200))),
                         first, static_cast<int>(first + (random() % 30))});
    if (i % 5 == 4) runs.push_back({i, i - 3, i - 1});
  }
  const std::vector<int64_t> offsets = Pack(lifetimes, runs).offsets;
  const auto end = [&](size_t i) { return offsets[i] + lifetimes[i].bytes; };
  for (const std::vector<int>& run : runs) {
    CHECK(offsets[run[0]] % kBufferAlignment == 0);
    CHECK((end(run[0]) == offsets[run[1]] && end(run[1]) == offsets[run[2]]));
  }
  int clashes = 0;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (lifetimes[i].first <= lifetimes[j].last &&
          lifetimes[j].first <= lifetimes[i].last && offsets[i] < end(j) &&
          offsets[j] < end(i)) {
        ++clashes;
      }
    }
  }
  CHECK(clashes == 0);
}

TEST_CASE("an op works in place only on what is dead") {
  const Program program = Place(R"(
    %w = state {name="w"} : f32[64]
    %a = exp %w
    %b = exp %a
    %c = add %a, %b
    %padded = copy %c : f32[100]
  )");
  CHECK(OffsetOf(program, 0) >= program.state_bytes.device);
  CHECK(OffsetOf(program, 1) != OffsetOf(program, 0));
  CHECK(OffsetOf(program, 2) == OffsetOf(program, 0));
  CHECK(OffsetOf(program, 3) == OffsetOf(program, 0));
  CHECK(program.arena_bytes.device == 256 + 512 + 256);
}

TEST_CASE("an operand is not overwritten while a view of it is broadcast") {
  const Program program = Place(R"(
    %x = input {name="x"} : f32[4,4]
    %row = view %x {offset=4} : f32[4]
    %y = sub %x, %row
  )");
  CHECK(program.instructions[1].inputs[1].offset == OffsetOf(program, 0) + 16);
  CHECK(OffsetOf(program, 1) != OffsetOf(program, 0));
}

TEST_CASE("what the loop reads from outside lasts for all its replays") {
  const Program program = Place(R"(
    %kept = input {name="x"} : f32[64]
    middle:
    %a = exp %kept
    %b = softmax %a
    last:
    %c = input {name="x"} : f32[64]
  )");
  CHECK(OffsetOf(program, 1) != OffsetOf(program, 0));
  CHECK(OffsetOf(program, 2) != OffsetOf(program, 0));
}

TEST_CASE(
    "a carried buffer is free between its last use and its next filling") {
  const Program program = Place(R"(
    %shard = state {name="w"} : f32[32]
    %early = all_gather %shard : f32[64] @{stream=gather}
    middle:
    %a = softmax %early
    %b = softmax %a
    report %b {name="b"}
    %next = all_gather %shard : f32[64] @{stream=gather}
    %either = carry %early, %next
    last:
    report %either {name="w"}
  )");
  CHECK(OffsetOf(program, 4) == OffsetOf(program, 0));
  CHECK(OffsetOf(program, 2) == OffsetOf(program, 0));
  CHECK(program.arena_bytes.device == 3 * 256);
}

TEST_CASE("G12: a tensor of more than 2^31 elements is planned") {
  const Program program = Place(R"(
    %x = input {name="x"} : f32[49152,8]
    %w = input {name="w"} : f32[8,50304]
    %flat = matmul %x, %w : f32[49152,50304]
    %logits = view %flat : f32[48,1024,50304]
    %p = softmax %logits
  )");
  const Slot& slot = program.instructions.back().outputs[0];
  CHECK(slot.type.elements() == 2'472'542'208);
  CHECK(slot.offset == 4 * 2'472'542'208);
  CHECK(program.arena_bytes.device == 8 * 2'472'542'208);
}

constexpr std::string_view kGatherUseReduce = R"(
  %shard = state {name="w"} : f32[32]
  %w = all_gather %shard : f32[64] @{stream=gather}
  %a = softmax %w
  %b = mul %a, %w
  %s = reduce_scatter %b : f32[32] @{stream=reduce}
  done %b
  %new = accumulate %shard, %s
)";

TEST_CASE("waits follow from the ranges, and none is implied by another") {
  const Program program = Place(kGatherUseReduce);
  CHECK(program.instructions[0].waits.empty());
  CHECK(program.instructions[1].waits == Waits{0});
  CHECK(program.instructions[2].waits.empty());
  CHECK(program.instructions[3].waits == Waits{2});
  CHECK(program.instructions[4].waits == Waits{3});
}

TEST_CASE("G13: the verifier objects when any wait is removed") {
  for (const int index : {1, 3, 4}) {
    Program program = Place(kGatherUseReduce);
    program.instructions[index].waits.clear();
    CheckObjects(program, "without waiting for");
  }
}

TEST_CASE("a replay waits for the one before it") {
  Program program = Place(R"(
    %shard = state {name="w"} : f32[32]
    middle:
    %w = all_gather %shard : f32[64] @{stream=gather}
    %a = softmax %w
    last:
    %x = input {name="x"} : f32[1]
  )");
  CHECK(program.instructions[0].waits == Waits{1});
  program.instructions[0].waits.clear();
  CheckObjects(program,
               "in a step of 4 micro-batches, #0 (all_gather): writes");
}

TEST_CASE("the last section is safe when the middle one never runs") {
  Program program = Place(R"(
    %x = input {name="x"} : f32[64]
    %sum = reduce_scatter %x : f32[32] @{stream=reduce}
    middle:
    %one = fill {value=1} : f32[32] @{stream=reduce}
    %more = accumulate %sum, %one @{stream=reduce}
    last:
    report %more {name="y"}
  )");
  CHECK(program.instructions.back().waits == Waits{1, 3});
  program.instructions.back().waits = {3};
  CheckObjects(program, "in a step of 2 micro-batches, #4 (report): reads");
}

TEST_CASE("the verifier objects to a bad assignment") {
  Program program = Place(R"(
    %x = input {name="x"} : f32[64]
    %y = input {name="y"} : f32[64]
    %p = softmax %x
  )");
  std::vector<Instruction>& code = program.instructions;
  SECTION("a live buffer is reused") {
    code[1].outputs[0].offset = OffsetOf(program, 0);
    CheckObjects(program, "that #1 (input) has overwritten");
  }
  SECTION("a read comes before the write") {
    code.erase(code.begin(), code.begin() + 2);
    CheckObjects(program, "that nothing has written");
  }
  SECTION("an op that cannot work in place is made to") {
    code[2].outputs[0].offset = OffsetOf(program, 0);
    CheckObjects(program, "writes over a range of its own");
  }
  SECTION("the peak does not fit") {
    --program.arena_bytes.device;
    CheckObjects(program, "outside the arena");
  }
}

}  // namespace
}  // namespace shardwright
