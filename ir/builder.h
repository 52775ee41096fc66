#ifndef SHARDWRIGHT_IR_BUILDER_H_
#define SHARDWRIGHT_IR_BUILDER_H_

#include <cstdint>
#include <map>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/attributes.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// The input that keys random ops: i32[4] holding the seed's low and high words,
// the step, and the index in the global batch of the micro-batch's first
// sample.
inline constexpr std::string_view kRandomKeyInput = "$random_key";

// Builds a valid graph. Nothing here throws or aborts: the first mistake is
// kept, with its op, module and source line, and Finish() returns it.
class GraphBuilder {
 public:
  struct Options {
    // Samples in the micro-batch.
    int64_t samples = 1;
    // Dropout does nothing when this is false.
    bool training = true;
    // Stands for the model that is traced. nn/ compares it, to refuse the
    // parameters of another.
    const void* model = nullptr;
  };

  GraphBuilder() = default;
  explicit GraphBuilder(Options options) : options_(options) {}
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder() { ref_.Close(); }

  // Appends a node and returns its outputs. `declared` is for ops whose result
  // type is an argument. On failure the result is empty.
  std::vector<Tensor> Add(std::string_view op,
                          const std::vector<Tensor>& inputs,
                          Attributes attributes = {},
                          std::vector<TensorType> declared = {});
  // The same, for the first output alone; invalid on failure.
  Tensor AddOne(std::string_view op, const std::vector<Tensor>& inputs,
                Attributes attributes = {},
                std::vector<TensorType> declared = {});

  // Appends a node of `source` on new operands of the same types, which spares
  // checking it again. It returns the copy.
  const Node& AddLike(Node node, ValueList inputs, const Graph& source);
  void ReserveLike(const Graph& other) { graph_.ReserveLike(other); }

  // Data that the host supplies for each micro-batch. Asking for a name again
  // gives the same tensor.
  Tensor Input(std::string_view name, const TensorType& type);

  // An fp32 weight. The weights of one `block` are gathered together. Asking
  // for a name again gives the same tensor, which is how weights are tied.
  Tensor Parameter(std::string_view name, const Shape& shape,
                   std::string_view block, bool trainable = true);

  // Hands an fp32 tensor back to the host, summed over micro-batches and ranks.
  void Report(std::string_view name, Tensor value);

  // A number that tells each random op of this graph from the others.
  int64_t NextRandomStream() { return random_streams_++; }

  // Keeps "<place>: <op> in <module>: <message>" if it is the first error.
  void Fail(std::string_view op, std::string_view message);

  // What the next nodes will carry.
  Metadata& metadata() { return metadata_; }
  // Blames the next nodes on `location`, unless lines are pinned.
  void Locate(const std::source_location& location);
  // Makes Locate do nothing. A pass pins lines so that the nodes it makes keep
  // the line of the user's node that they stand for.
  void PinLocations() { pinned_ = true; }

  const Options& options() const { return options_; }
  const Graph& graph() const { return graph_; }
  const BuilderRef& ref() const { return ref_; }
  const absl::Status& status() const { return status_; }

  // Ends the builder's life, and its tensors'.
  absl::StatusOr<Graph> Finish();

 private:
  Tensor Named(std::string_view op, std::string_view name,
               const TensorType& type, Attributes attributes);

  BuilderRef ref_ = BuilderRef::Open(this);
  Options options_;
  Graph graph_;
  Metadata metadata_;
  absl::Status status_;
  std::map<std::string, Tensor> named_;
  int64_t random_streams_ = 0;
  bool pinned_ = false;
};

// Appends `op` on `first` and `rest` to the graph of `first`, and returns its
// first output.
Tensor Apply(std::string_view op, const Operand& first,
             const std::vector<Tensor>& rest = {}, Attributes attributes = {},
             std::vector<TensorType> declared = {});

// Reports a misuse of `op` to the builder of `x`, and returns an invalid
// tensor.
Tensor Fail(const Operand& x, std::string_view op, std::string_view message);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_BUILDER_H_
