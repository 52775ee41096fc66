// The offload passes, and the windows that let their copies overlap.

#include "shardwright/passes/offload/offload.h"

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "catch2/catch_approx.hpp"
#include "shardwright/ir/race_verifier.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/planner/simulator.h"
#include "shardwright/tests/passes/check_rewrite.h"

namespace shardwright {
namespace {

using enum Tier;
using testing::Must;

PassContext Placing(const Placement& placement) {
  PassContext context;
  for (const char* name : {"a", "b"}) {
    context.decisions.Set(name, {.placement = placement});
  }
  return context;
}

TEST_CASE("a saved activation leaves when made, and returns when read") {
  const std::string start = R"(
    %a = parameter {name="a", block="a"} : f32[4]
    %b = parameter {name="b", block="b"} : f32[4]
    %x = exp %a
  )";
  const std::string forward = R"(
    %v = view %x : f32[2,2]
    %y = exp %x
    %z = mul %y, %b
    %dy = mul %y, %z @{phase=backward}
  )";
  const std::string before = start + forward + "%dx = exp %v @{phase=backward}";
  PassContext context;
  CheckUnchanged(OffloadActivations(), context, before);
  // The last block reads %y, so that stays.
  context.decisions.SetOffloaded("a", true);
  CheckRewrite(
      OffloadActivations(), context, before,
      start + R"(%away = move %x {from="device", to="host"})" + forward + R"(
    %back = move %away {from="host", to="device"} @{phase=backward}
    %w = view %back : f32[2,2] @{phase=backward}
    %dx = exp %w @{phase=backward}
  )");
}

TEST_CASE("a weight is fetched once for each visit to its block") {
  CheckRewrite(FetchWeights(), Placing({kHost, kDisk}), R"(
    %a = state {name="a", block="a"} : f32[4]
    %b = state {name="b", block="b"} : f32[4]
    %m = state {name="b", slot="m"} : f32[4]
    %1 = exp %a
    %2 = mul %1, %a
    %3 = mul %2, %b
    %4 = mul %3, %a
  )",
               R"(
    %a = state {name="a", block="a", tier="host"} : f32[4]
    %b = state {name="b", block="b", tier="host"} : f32[4]
    %m = state {name="b", slot="m", tier="disk"} : f32[4]
    %a1 = move %a {from="host", to="device"}
    %1 = exp %a1
    %2 = mul %1, %a1
    %b1 = move %b {from="host", to="device"}
    %3 = mul %2, %b1
    %a2 = move %a {from="host", to="device"}
    %4 = mul %3, %a2
  )");
}

TEST_CASE("a gradient visits the device to be added to, and not for the norm") {
  CheckRewrite(OffloadGradients(), Placing({.gradient = kHost}), R"(
    %x = input {name="x"} : f32[4]
    %g1 = exp %x
    last:
    %g2 = accumulate %g1, %x
    update:
    %g = gradient_of %g2 {name="a"}
    %zero = fill : f32[]
    %norm = sum_squares %zero, %g
  )",
               R"(
    %x = input {name="x"} : f32[4]
    %g1 = exp %x
    %h0 = state {name="a", slot="gradient", tier="host"} : f32[4]
    %h1 = store %h0, %g1 {from="device", to="host"}
    last:
    %back = move %h1 {from="host", to="device"}
    %g2 = accumulate %back, %x
    %early = fill : f32[]
    %squares = sum_squares %early, %g2
    %h2 = store %h1, %g2 {from="device", to="host"}
    update:
    %g = gradient_of %h2 {name="a"}
    %zero = fill : f32[]
    %norm = accumulate %zero, %squares
  )");
}

TEST_CASE("an update is split into pieces, which go where it is computed") {
  const std::string start = R"(
    %w = state {name="a", tier="host"} : f32[3000]
    %copy = state {name="a", slot="working"} : bf16[3000]
    %x = input {name="x"} : f32[3000]
    update:
    %g = gradient_of %x {name="a"}
    %s = fill : f32[]
  )";
  const std::string before = start + R"(
    %new = sgd %w, %g, %s, %s, %s
    %narrow = cast_into %copy, %new
  )";
  PassContext context = Placing({.optimizer = kHost});
  context.decisions.transfers().update_piece = 2500;
  const auto piece = [](int offset, int size) {
    return absl::StrFormat(R"(
      %%w%1$d = view %%w {offset=%1$d} : f32[%2$d]
      %%in%1$d = move %%w%1$d {from="host", to="device"}
      %%g%1$d = view %%g {offset=%1$d} : f32[%2$d]
      %%c%1$d = view %%copy {offset=%1$d} : bf16[%2$d]
      %%new%1$d = sgd %%in%1$d, %%g%1$d, %%s, %%s, %%s
      %%narrow%1$d = cast_into %%c%1$d, %%new%1$d
      %%to%1$d = view %%w {offset=%1$d} : f32[%2$d]
      %%out%1$d = store %%to%1$d, %%new%1$d {from="device", to="host"}
    )",
                           offset, size);
  };
  CheckRewrite(StreamUpdate(), context, before,
               start + piece(0, 2048) + piece(2048, 952));

  CheckRewrite(StreamUpdate(), Placing({.optimizer = kHost, .update = kHost}),
               before, start + R"(
    %hg = move %g {from="device", to="host"}
    %hs = move %s {from="device", to="host"}
    %new = sgd %w, %hg, %hs, %hs, %hs @{stream=host}
    %narrow = cast %new : bf16[3000] @{stream=host}
    %out = store %copy, %narrow {from="host", to="device"}
  )");
}

// Each kernel takes 1 s, and so does a copy of 256 floats, less a launch.
CompiledStep Timed(const std::string& text, int64_t window, double& seconds,
                   int64_t micro_steps = 1) {
  PassContext context{
      .costs = {{.fp32_flops = 256, .memory_rate = 1e30, .host_rate = 1024},
                {}}};
  context.decisions.transfers().copy_window = window;
  CompiledStep step = Must(CompileStep(Must(ParseGraph(text)),
                                       Pipeline({OverlapCopies()}), context));
  seconds = Simulate(step.program, context.costs, micro_steps).step_seconds;
  return step;
}

// Three times over, fetches `%w` and multiplies `%total` by it.
std::string Fetching(int& count) {
  std::string text;
  for (const int end = count + 3; count < end; ++count) {
    absl::StrAppendFormat(&text, R"(
      %%w%1$d = move %%w {from="host", to="device"}
      %%t%2$d = accumulate %%t%1$d, %%w%1$d
    )",
                          count, count + 1);
  }
  return text;
}

TEST_CASE("with a window, only the step's first fetch is waited for") {
  int count = 0;
  std::string text = R"(
    %w = state {name="w", tier="host"} : f32[256]
    %t0 = state {name="t"} : f32[256]
  )";
  for (const char* section : {"first:", "middle:", "last:"}) {
    absl::StrAppend(&text, section, Fetching(count));
  }
  double seconds = 0;
  CHECK(Timed(text, 0, seconds, 6).program.arena_bytes.device == 2 * 1024);
  CHECK(seconds == Catch::Approx(2 * 18));
  CHECK(Timed(text, 1, seconds, 6).program.arena_bytes.device <= 4 * 1024);
  CHECK(seconds == Catch::Approx(1 + 18));
}

TEST_CASE("with a window, the computation does not wait for what leaves") {
  std::string text = R"(%x = state {name="x"} : f32[256])";
  for (int i = 0; i < 5; ++i) {
    absl::StrAppendFormat(&text, R"(
      %%h%1$d = state {name="h%1$d", tier="host"} : f32[256]
      %%y%1$d = exp %%x
      %%s%1$d = store %%h%1$d, %%y%1$d {from="device", to="host"}
    )",
                          i);
  }
  double seconds = 0;
  Timed(text, 0, seconds);
  CHECK(seconds == Catch::Approx(2 * 5));
  CHECK(Timed(text, 1, seconds).program.arena_bytes.device == 3 * 1024);
  CHECK(seconds == Catch::Approx(5 + 1));
}

TEST_CASE("the first upload of an update does not wait for the norm") {
  double seconds = 0;
  Timed(R"(
    %w = state {name="w", tier="host"} : f32[256]
    %x = state {name="x"} : f32[256]
    %y = exp %x
    %g = softmax %y
    update:
    %zero = fill : f32[]
    %norm = sum_squares %zero, %g
    %in = move %w {from="host", to="device"}
    %new = sgd %in, %g, %norm, %norm, %norm
  )",
        1, seconds);
  CHECK(seconds == Catch::Approx(4).epsilon(0.01));
}

TEST_CASE("the verifier objects to a stream that reaches into another tier") {
  const auto objection = [](std::string_view rest) {
    const Graph graph = Must(ParseGraph(absl::StrCat(R"(
      %h = state {name="h", tier="host"} : f32[4]
      %d = state {name="d", tier="disk"} : f32[4096]
    )",
                                                     rest)));
    return std::string(CompileStep(graph, Pipeline({}), {}).status().message());
  };
  CHECK(objection("%y = exp %h @{stream=host}").empty());
  CHECK(absl::StrContains(objection("%y = exp %h"),
                          "cannot reach the host from the compute stream"));
  CHECK(
      absl::StrContains(objection(R"(%y = move %h {from="disk", to="device"})"),
                        "against its attributes"));
  CHECK(
      absl::StrContains(objection(R"(%y = move %d {from="disk", to="device"})"),
                        "cannot run on the compute stream"));
  CHECK(absl::StrContains(objection(R"(
      %v = view %d {offset=4} : f32[4]
      %y = store %v, %h {from="host", to="disk"} @{stream=write})"),
                          "begins inside a block"));
}

}  // namespace
}  // namespace shardwright
