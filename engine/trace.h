#ifndef SHARDWRIGHT_ENGINE_TRACE_H_
#define SHARDWRIGHT_ENGINE_TRACE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/graph.h"
#include "shardwright/nn/model.h"

namespace shardwright {

// f32[samples]: what each sample's losses are multiplied by. It is the loss
// scale over the step's number of targets, so reductions are plain sums, and 0
// for a sample that only fills a gap.
inline constexpr std::string_view kSampleWeightInput = "$sample_weight";

struct ColumnSpec {
  // How the model reads one position of each sample.
  struct Position {
    // If the model uses the value as an index, the index's exclusive upper
    // limit.
    std::optional<int64_t> limit;
    bool allows_negative = true;
    // How many losses have the value as their target.
    int64_t targets = 0;
  };

  nn::InputSpec input;
  std::vector<Position> positions;  // Empty for a column of floats.
};

// What a model expects of a batch.
struct BatchSpec {
  std::vector<ColumnSpec> columns;
  // Columns that the model declares and this program does not read. A batch may
  // have them or not.
  std::vector<std::string> unread;
  int64_t losses_per_sample = 0;
  bool averages_losses = false;  // See Inputs::AverageLosses.
};

// A report is the program's output whose name is this prefix and its own.
inline constexpr std::string_view kReportPrefix = "report.";
// The prefix for what the model gave to Inputs::Output.
inline constexpr std::string_view kOutputPrefix = "output.";

// The programs that an engine compiles over one shared state.
enum class ProgramKind : uint8_t { kTrain, kEvaluate, kPredict };
std::string_view Name(ProgramKind kind);

// What a program computes of one micro-batch.
struct Trace {
  Graph graph;
  BatchSpec batch;
  // The names of the model's reports. A training program has only metrics.
  std::vector<std::string> reports;
  std::vector<std::string> outputs;
  std::set<std::string> buffers;  // The parameters that are only constants.
};

// Makes a model's traces for any micro-batch. Each trace declares every
// parameter, used or not.
struct Tracer {
  // The first is the main program, which the plan is chosen for.
  std::vector<ProgramKind> programs;
  std::function<absl::StatusOr<Trace>(ProgramKind, int64_t samples)> trace;
};

// The result refers to `model`. A model that mixes samples is refused, even if
// the plan will have a micro-batch of one.
absl::StatusOr<Tracer> TracerOf(const nn::Model& model, bool trains);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_TRACE_H_
