#ifndef SHARDWRIGHT_IR_GRAPH_H_
#define SHARDWRIGHT_IR_GRAPH_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "shardwright/base/shared_string.h"
#include "shardwright/ir/attributes.h"
#include "shardwright/ir/op_code.h"
#include "shardwright/ir/type.h"

namespace shardwright {

struct OpDef;
enum class Aliasing : uint8_t;

// Values are numbered from 0 in the order of their definitions.
using ValueId = int;
inline constexpr ValueId kNoValue = -1;
using ValueList = absl::InlinedVector<ValueId, 4>;

enum class Phase : uint8_t { kForward, kBackward, kRecompute, kUpdate };

// The parts of an optimizer step, in the order they run. A step of G
// micro-batches runs kFirst, then kMiddle G - 2 times, then kLast, then
// kUpdate. A graph of one micro-batch has no kMiddle and no kLast.
enum class Section : uint8_t { kFirst, kMiddle, kLast, kUpdate };

// Work on one stream runs in order. Streams run side by side.
enum class StreamId : uint8_t {
  kCompute,
  kGather,
  kReduce,
  kUpload,    // Copies from the host to the device.
  kDownload,  // Copies from the device to the host.
  // The rest are threads of the host.
  kHost,   // Kernels on host memory.
  kRead,   // Copies from disk.
  kWrite,  // Copies to disk.
};
inline constexpr int kStreamCount = 8;

constexpr bool IsOnHost(StreamId stream) { return stream >= StreamId::kHost; }

std::string_view Name(Phase phase);
std::string_view Name(Section section);
std::string_view Name(StreamId stream);

// Where a node comes from, and when and where it runs.
struct Metadata {
  SharedString module;    // "model.layers.3.mlp"
  SharedString location;  // "model.cc:52"
  Phase phase = Phase::kForward;
  Section section = Section::kFirst;
  StreamId stream = StreamId::kCompute;

  bool operator==(const Metadata&) const = default;
};

// The search copies every node in every pass of every plan that it tries, so a
// copy shares its strings, attributes and types, and seldom allocates.
struct Node {
  const OpDef* op = nullptr;
  ValueList inputs;
  ValueList outputs;
  Attributes attributes;
  Metadata metadata;

  bool Is(OpCode code) const;
  // By name, which also finds a registered op.
  bool Is(std::string_view op_name) const;
  Aliasing aliasing() const;
  bool operator==(const Node&) const = default;
};

// "model.cc:52: matmul in layers.3.mlp", to open a message with.
std::string Describe(std::string_view op_name, const Metadata& metadata);
std::string Describe(const Node& node);

// An ordered list of nodes in SSA form. It checks nothing itself: GraphBuilder
// makes valid graphs, and VerifyGraph says whether one is.
class Graph {
 public:
  // Appends `node` with a new output value for each of `types`.
  const Node& Append(Node node, const std::vector<TensorType>& types);

  // The same for a node of `source`, whose outputs keep their types.
  const Node& AppendLike(Node node, const Graph& source);
  // Makes room for as many nodes and values as `other` has, and some more.
  void ReserveLike(const Graph& other);

  const std::vector<Node>& nodes() const { return nodes_; }
  int node_count() const { return static_cast<int>(nodes_.size()); }
  int value_count() const { return static_cast<int>(types_.size()); }

  const TensorType& type(ValueId value) const { return *types_[value]; }
  std::vector<TensorType> types(std::span<const ValueId> values) const;

  // The node that defines `value`, and its place in nodes().
  const Node& producer(ValueId value) const { return nodes_[position(value)]; }
  int position(ValueId value) const { return positions_[value]; }

  // For each value, how many operands refer to it.
  std::vector<int> UseCounts() const;

  // For each value, the one that it is a view of, or itself.
  std::vector<ValueId> ViewedValues() const;

  bool operator==(const Graph& other) const;

 private:
  std::vector<Node> nodes_;
  std::vector<std::shared_ptr<const TensorType>> types_;
  std::vector<int> positions_;
};

// The position of a section's first node, or of a later section's.
int SectionBegin(const Graph& graph, Section section);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_GRAPH_H_
