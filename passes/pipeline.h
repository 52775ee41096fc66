#ifndef SHARDWRIGHT_PASSES_PIPELINE_H_
#define SHARDWRIGHT_PASSES_PIPELINE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/base/call_site.h"
#include "shardwright/ir/graph.h"
#include "shardwright/passes/pass.h"

namespace shardwright {

inline constexpr std::string_view kDefaultPlanner = "search";

// A run of passes, and what must hold after it.
struct Stage {
  std::string name;
  std::vector<Pass> passes;
  // Says what is wrong with a graph that breaks the stage's invariant. May be
  // empty.
  std::function<absl::Status(const Graph&, const PassContext&)> check;
};

struct PassTime {
  std::string pass;
  double seconds = 0;
};

// Stages of passes in order, with the verifier after each pass and the stage's
// check after each stage. It is a value: take a built-in one, edit the copy,
// and give it to Engine.
//
//   Pipeline pipeline = Pipeline::Default();
//   SW_RETURN_IF_ERROR(pipeline.InsertBefore("autograd", {"my_pass", Run}));
class Pipeline {
 public:
  struct RunOptions {
    // Sees the graph as the named pass left it, before it is verified.
    std::function<absl::Status(std::string_view pass, const Graph&)> observer;
    // Gets an entry for each pass.
    std::vector<PassTime>* times = nullptr;
    // The search skips the verifier for the built-in passes' trial plans.
    bool trust_built_in = false;
  };

  // Makes a pipeline of one stage, with no invariant of its own.
  explicit Pipeline(std::vector<Pass> passes)
      : stages_{{"", std::move(passes)}} {}

  static Pipeline Default();
  // Makes a pipeline that ships with Shardwright. Its passes are trusted, and
  // are run on several threads at once. planner/planner.h finds `planner` by
  // name.
  static Pipeline BuiltIn(std::vector<Stage> stages, std::string planner);

  // Each edit refuses a name that the pipeline lacks, or that it would then
  // have twice.
  absl::Status InsertBefore(std::string_view name, Pass pass,
                            CallSite site = CallSite::current());
  absl::Status InsertAfter(std::string_view name, Pass pass,
                           CallSite site = CallSite::current());
  absl::Status Replace(std::string_view name, Pass pass,
                       CallSite site = CallSite::current());
  absl::Status Remove(std::string_view name,
                      CallSite site = CallSite::current());
  // Removes optional passes. Any other name is an error.
  absl::Status Disable(const std::vector<std::string>& names);

  // Returns the passes before the first that follows the plan, and the rest.
  std::pair<Pipeline, Pipeline> SplitAtPlan() const;

  // A pass that leaves an invalid graph is named in the error.
  absl::Status Run(Graph& graph, const PassContext& context,
                   const RunOptions& options) const;
  absl::Status Run(Graph& graph, const PassContext& context) const {
    return Run(graph, context, RunOptions());
  }

  std::vector<Pass> passes() const;
  // The name of the planner that fills in the decision table for it.
  const std::string& planner() const { return planner_; }
  // Whether it came from BuiltIn, and at most had some passes disabled.
  bool built_in() const { return built_in_; }

 private:
  // Replaces `removed` passes, `offset` places after the named one, with
  // `added`.
  absl::Status Splice(std::string_view name, int offset, int removed,
                      std::optional<Pass> added);

  std::vector<Stage> stages_;
  std::string planner_{kDefaultPlanner};
  bool built_in_ = false;
};

// The registry of passes and pipelines. It starts with every built-in pass and
// the pipeline "default", and the baselines add "eager" and "deepcompile".
// `compile.pipeline` takes any registered pipeline's name. Registering a name
// twice is an error. Thread-safe.
absl::Status RegisterPass(const Pass& pass,
                          CallSite site = CallSite::current());
absl::StatusOr<Pass> FindPass(std::string_view name,
                              CallSite site = CallSite::current());
absl::Status RegisterPipeline(const std::string& name, const Pipeline& pipeline,
                              CallSite site = CallSite::current());
absl::StatusOr<Pipeline> FindPipeline(std::string_view name,
                                      CallSite site = CallSite::current());

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PIPELINE_H_
