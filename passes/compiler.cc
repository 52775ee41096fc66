#include "shardwright/passes/compiler.h"

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/order_verifier.h"
#include "shardwright/ir/race_verifier.h"
#include "shardwright/ir/text.h"
#include "shardwright/passes/memory/buffers.h"
#include "shardwright/passes/memory/events.h"
#include "shardwright/passes/memory/windows.h"

namespace shardwright {
namespace {

// Writes NN-name.swir files, numbered in order. With no folder it does nothing.
class Dump {
 public:
  explicit Dump(const std::string& folder) : folder_(folder) {}

  template <typename Ir>
  absl::Status Write(std::string_view name, const Ir& ir) {
    if (folder_.empty()) return absl::OkStatus();
    if (count_ == 0) SW_RETURN_IF_ERROR(Prepare());
    const std::filesystem::path path =
        folder_ / absl::StrFormat("%02d-%s%s", count_++, name, kExtension);
    std::ofstream file(path);
    file << ToText(ir);
    file.close();
    if (file) return absl::OkStatus();
    return Invalid("compile.dump: cannot write ", path.string(), ": ",
                   std::generic_category().message(errno));
  }

 private:
  static constexpr std::string_view kExtension = ".swir";

  // Removes an earlier dump, whose files would pass for part of this one.
  absl::Status Prepare() const {
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    if (error) {
      return Invalid("compile.dump: cannot create the folder ",
                     folder_.string(), ": ", error.message());
    }
    for (std::filesystem::directory_iterator it(folder_, error), end;
         !error && it != end; it.increment(error)) {
      const std::string name = it->path().filename();
      if (name.ends_with(kExtension) && absl::ascii_isdigit(name[0]) &&
          name[2] == '-') {
        std::filesystem::remove(it->path(), error);
      }
    }
    return absl::OkStatus();
  }

  std::filesystem::path folder_;
  int count_ = 0;
};

std::vector<BytesByPurpose> ScratchByInstruction(const Graph& graph,
                                                 const Liveness& liveness) {
  std::vector<BytesByPurpose> changes(graph.node_count() + 1);
  for (size_t i = 0; i < liveness.buffers.size(); ++i) {
    if (liveness.tiers[i] != Tier::kDevice) continue;
    const auto purpose = static_cast<int>(liveness.purposes[i]);
    for (const auto& [first, last] : liveness.buffers[i].Spans()) {
      changes[first][purpose] += liveness.buffers[i].bytes;
      changes[last + 1][purpose] -= liveness.buffers[i].bytes;
    }
  }
  std::vector<BytesByPurpose> scratch;
  BytesByPurpose live{};
  for (int position = 0; position < graph.node_count(); ++position) {
    for (int i = 0; i < kPurposeCount; ++i) live[i] += changes[position][i];
    if (graph.nodes()[position].op->kind != OpKind::kFree)
      scratch.push_back(live);
  }
  return scratch;
}

// Gives each instruction that the profile has an algorithm for the attribute
// `algorithm`. No op defines it, as it only concerns the kernel library.
void NameAlgorithms(const Graph& graph, const CostModel& costs,
                    Program& program) {
  if (!costs.has_tuned_kernels()) return;
  // Both lists have the kernels in the same order.
  auto instruction = program.instructions.begin();
  for (const Node& node : graph.nodes()) {
    if (node.op->kind != OpKind::kKernel) continue;
    while (instruction->op != node.op) ++instruction;
    const TunedKernel* tuned = costs.Tuned(*node.op, SignatureOf(graph, node));
    if (tuned != nullptr && !tuned->algorithm.empty())
      instruction->attributes.Set("algorithm", tuned->algorithm);
    ++instruction;
  }
}

}  // namespace

absl::StatusOr<CompiledStep> CompileStep(Graph graph, const Pipeline& pipeline,
                                         const PassContext& context,
                                         const CompileOptions& options) {
  Dump dump(options.dump);
  SW_RETURN_IF_ERROR(dump.Write("model", graph));
  CompiledStep step;
  SW_RETURN_IF_ERROR(
      pipeline.Run(graph, context,
                   {.observer =
                        [&](std::string_view pass, const Graph& result) {
                          return dump.Write(pass, result);
                        },
                    .times = &step.times,
                    .trust_built_in = options.trial}));

  auto start = std::chrono::steady_clock::now();
  const auto lap = [&](const char* stage) {
    const auto now = std::chrono::steady_clock::now();
    step.times.push_back(
        {stage, std::chrono::duration<double>(now - start).count()});
    start = now;
  };
  step.state = context.state != nullptr ? *context.state : LayOutState(graph);
  SW_ASSIGN_OR_RETURN(Liveness liveness,
                      AnalyzeLiveness(graph, context.target));
  OpenWindows(graph, context.costs, context.decisions.transfers().copy_window,
              liveness);
  step.peak = {liveness.Peak(Tier::kDevice), liveness.Peak(Tier::kHost)};
  SW_ASSIGN_OR_RETURN(
      step.program, AssignBuffers(graph, liveness, step.state, options.poison));
  lap("assign_buffers");
  DeriveEvents(step.program);
  lap("derive_events");
  if (options.trial) return step;
  NameAlgorithms(graph, context.costs, step.program);
  step.scratch = ScratchByInstruction(graph, liveness);
  SW_RETURN_IF_ERROR(dump.Write("program", step.program));
  start = std::chrono::steady_clock::now();
  SW_RETURN_IF_ERROR(WithContext(VerifyProgram(step.program),
                                 "the compiled program is unsafe"));
  SW_RETURN_IF_ERROR(WithContext(
      VerifyCollectiveOrder(
          context.target.mesh(),
          [&](int /*rank*/) -> const Program& { return step.program; }),
      "the compiled program is unsafe"));
  lap("verify_program");
  return step;
}

TierBytes MemoryOf(const Program& program, int64_t micro_steps) {
  TierBytes bytes = program.arena_bytes;
  bytes.host += (2 * StagingOf(program, micro_steps).bytes) +
                (kDiskBuffers * DiskBufferBytes(bytes.disk));
  return bytes;
}

}  // namespace shardwright
