#ifndef SHARDWRIGHT_PASSES_PIPELINE_H_
#define SHARDWRIGHT_PASSES_PIPELINE_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/ir/graph.h"
#include "shardwright/passes/pass.h"

namespace shardwright {

// Passes in order, with the verifier between them.
class Pipeline {
 public:
  // Sees the graph as the named pass left it, before it is verified.
  using Observer =
      std::function<absl::Status(std::string_view pass, const Graph& graph)>;

  explicit Pipeline(std::vector<Pass> passes) : passes_(std::move(passes)) {}

  // The passes of passes.h.
  static Pipeline Default();

  // Removes optional passes. Any other name is an error.
  absl::Status Disable(const std::vector<std::string>& names);

  // A pass that leaves an invalid graph is named in the error.
  absl::Status Run(Graph& graph, const PassContext& context,
                   const Observer& observer = nullptr) const;

  const std::vector<Pass>& passes() const { return passes_; }

 private:
  std::vector<Pass> passes_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PIPELINE_H_
