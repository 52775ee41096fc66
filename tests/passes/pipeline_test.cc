#include "shardwright/passes/pipeline.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "catch2/catch_test_macros.hpp"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/race_verifier.h"
#include "shardwright/ir/text.h"
#include "shardwright/nn/optimizers.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/schedule/schedule.h"
#include "shardwright/passes/shard/shard.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright {
namespace {

using testing::CheckRefused;
using testing::Must;

constexpr int kLayers = 6;
constexpr int kRanks = 4;

// A block for each layer, and weights that far outweigh the activations.
Graph Layers() {
  GraphBuilder builder;
  std::vector<Tensor> weights;
  for (int i = 0; i < kLayers; ++i) {
    const std::string name = absl::StrCat("w", i);
    weights.push_back(builder.Parameter(name, {1023, 1023}, name));
  }
  Tensor x = builder.Input("x", {DType::kF32, {2, 1023}});
  for (const Tensor& weight : weights) x = Tanh(Matmul(x, weight));
  builder.Report(kLossOutput, Sum(x));
  return Must(builder.Finish());
}

PassContext Context(int stage, int64_t micro_steps,
                    DType compute = DType::kF32) {
  static const auto adamw = nn::MakeOptimizer({});
  PassContext context{
      .target = {.ranks = kRanks},
      .compute = compute,
      .micro_steps = micro_steps,
      .decisions = DecisionTable::ForStage(Layers(), stage, {kRanks}),
      .optimizer = adamw.get(),
      .clip_norm = 1};
  context.decisions.transfers() = {.gather_window = 1, .reduce_window = 1};
  return context;
}

Program Compile(const PassContext& context) {
  return Must(CompileStep(Layers(), Pipeline::Default(), context)).program;
}

// How often a step launches `op`.
int CountLaunches(const Program& program, int64_t micro_steps,
                  std::string_view op) {
  int count = 0;
  program.Walk(micro_steps, [&](int index, int64_t /*micro_step*/) {
    if (program.instructions[index].op->name == op) ++count;
    return true;
  });
  return count;
}

TEST_CASE("each stage moves the model as often as ZeRO says") {
  constexpr int kSteps = 5;
  // Backward regathers all but the last layer, which is still there, and the
  // first, whose input needs no gradient.
  constexpr int kRegathers = (2 * kLayers) - 2;
  const std::vector gathers = {0, kLayers, kLayers, kSteps * kRegathers};
  const std::vector scatters = {0, kLayers, kSteps * kLayers, kSteps * kLayers};
  for (int stage = 0; stage <= 3; ++stage) {
    CAPTURE(stage);
    const Program program = Compile(Context(stage, kSteps));
    CHECK(CountLaunches(program, kSteps, "all_gather") == gathers[stage]);
    CHECK(CountLaunches(program, kSteps, "reduce_scatter") == scatters[stage]);
    // The loss; then each gradient, or the norm.
    CHECK(CountLaunches(program, kSteps, "all_reduce") ==
          1 + (stage == 0 ? kLayers : 1));
  }
}

TEST_CASE("each stage needs less memory than the one before") {
  for (int stage = 1; stage <= 3; ++stage) {
    CAPTURE(stage);
    CHECK(Compile(Context(stage, 3)).arena_bytes.device <
          Compile(Context(stage - 1, 3)).arena_bytes.device);
  }
}

TEST_CASE("a program does not grow with the number of micro-steps") {
  CHECK(ToText(Compile(Context(3, 3))) == ToText(Compile(Context(3, 1000))));
}

TEST_CASE("in bf16 weights travel narrow and gradients wide") {
  int collectives = 0;
  for (const Instruction& instruction :
       Compile(Context(3, 3, DType::kBF16)).instructions) {
    if (instruction.op->kind != OpKind::kCollective) continue;
    ++collectives;
    CHECK(instruction.inputs[0].type.dtype ==
          (instruction.op->name == "all_gather" ? DType::kBF16 : DType::kF32));
  }
  CHECK(collectives > 0);
}

TEST_CASE("G13: a compiled stage 3 step needs every one of its waits") {
  Program program = Compile(Context(3, 1));
  int waits = 0;
  for (Instruction& instruction : program.instructions) {
    const std::vector<int> all = instruction.waits;
    for (const int removed : all) {
      std::erase(instruction.waits, removed);
      CHECK_FALSE(VerifyProgram(program).ok());
      instruction.waits = all;
      ++waits;
    }
  }
  CHECK(waits > 3 * kLayers);
}

TEST_CASE("the graph after every pass survives a round trip through text") {
  Graph graph = Layers();
  size_t seen = 0;
  const Pipeline pipeline = Pipeline::Default();
  Must(pipeline.Run(graph, Context(3, 3, DType::kBF16),
                    {[&](std::string_view pass, const Graph& result) {
                      CAPTURE(pass);
                      CHECK(Must(ParseGraph(ToText(result))) == result);
                      ++seen;
                      return absl::OkStatus();
                    }}));
  CHECK(seen == pipeline.passes().size());
}

TEST_CASE("a pass that breaks the graph is named") {
  const Pass careless{"careless", [](Graph& graph, const PassContext&) {
                        graph.Append({.op = FindOp("exp"), .inputs = {0}},
                                     {{}});
                        return true;
                      }};
  Graph graph = Layers();
  CHECK(Pipeline({FoldCasts(), careless}).Run(graph, {}).message() ==
        "pass 'careless' broke the graph: exp: does not have the result types "
        "of its definition");
}

TEST_CASE("only optional passes can be disabled") {
  Pipeline pipeline = Pipeline::Default();
  const size_t count = pipeline.passes().size();
  CheckRefused(pipeline.Disable({"prefetch_gather"}),
               {"did you mean 'prefetch_gathers'?"});
  CheckRefused(pipeline.Disable({"fold_casts", "autograd"}),
               {"without the pass 'autograd'", "fuse_accumulation"});
  Must(pipeline.Disable({"fold_casts", "fold_casts"}));
  CHECK(pipeline.passes().size() == count - 1);
}

std::vector<std::string> NamesOf(const Pipeline& pipeline) {
  std::vector<std::string> names;
  for (const Pass& pass : pipeline.passes()) names.push_back(pass.name);
  return names;
}

TEST_CASE("passes are inserted, replaced and removed by name") {
  Pipeline pipeline({Autograd(), Unroll()});
  Must(pipeline.InsertBefore("autograd", MixPrecision()));
  Must(pipeline.InsertAfter("autograd", Must(FindPass("fold_casts"))));
  Must(pipeline.Replace("unroll", Recompute()));
  Must(pipeline.Remove("autograd"));
  CheckRefused(pipeline.Remove("fold_cast"), {"did you mean 'fold_casts'?"});
  CheckRefused(pipeline.Replace("recompute", FoldCasts()),
               {"'fold_casts' already"});
  CHECK(NamesOf(pipeline) ==
        std::vector<std::string>{"mix_precision", "fold_casts", "recompute"});

  Must(RegisterPipeline("short", pipeline));
  CHECK(NamesOf(Must(FindPipeline("short"))) == NamesOf(pipeline));
  CheckRefused(RegisterPipeline("eager", pipeline), {"already"});
  CheckRefused(RegisterPass(Unroll()), {"the pass 'unroll' exists already"});
  CheckRefused(FindPipeline("deep_compile").status(),
               {"did you mean 'deepcompile'?"});
}

TEST_CASE("a dump has a file for each pass, and replaces an earlier one") {
  const testing::Scratch scratch;
  scratch.Write("99-stale.swir", "");
  scratch.Write("notes.txt", "");
  const Pipeline pipeline = Pipeline::Default();
  Must(
      CompileStep(Layers(), pipeline, Context(3, 1), {.dump = scratch.path()}));
  const std::vector<std::string> files = scratch.List();
  REQUIRE(files.size() == pipeline.passes().size() + 3);
  CHECK(files[1] == "01-mix_precision.swir");
  CHECK(files.end()[-2].ends_with("-program.swir"));
  CHECK(files.back() == "notes.txt");
  CHECK(Must(ParseGraph(scratch.Read("00-model.swir"))) == Layers());

  CheckRefused(CompileStep(Layers(), pipeline, Context(3, 1),
                           {.dump = scratch / "notes.txt"})
                   .status(),
               {"compile.dump: cannot create the folder", "notes.txt"});
}

}  // namespace
}  // namespace shardwright
