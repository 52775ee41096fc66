#ifndef SHARDWRIGHT_IR_TENSOR_H_
#define SHARDWRIGHT_IR_TENSOR_H_

#include <atomic>
#include <cstdint>
#include <source_location>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/type.h"

namespace shardwright {

class GraphBuilder;

// A pointer to a builder that turns null when the builder is destroyed. Unlike
// std::weak_ptr it is trivially copyable, as a Tensor should be.
class BuilderRef {
 public:
  BuilderRef() = default;

  // A builder calls these two, at the start and the end of its life.
  static BuilderRef Open(GraphBuilder* builder);
  void Close() const;

  GraphBuilder* get() const {
    return cell_ != nullptr && cell_->generation == generation_ ? cell_->builder
                                                                : nullptr;
  }
  bool expired() const { return cell_ != nullptr && get() == nullptr; }

 private:
  // Cells are never freed. Each builder that takes one is a new generation.
  struct Cell {
    GraphBuilder* builder = nullptr;
    std::atomic<uint64_t> generation = 0;
    Cell* next_free = nullptr;
  };
  static Cell* free_cells;

  Cell* cell_ = nullptr;
  uint64_t generation_ = 0;
};

// A value of a graph under construction: a cheap handle with a type and no
// data. An op that fails gives an invalid tensor, and so does every op on it;
// the builder keeps the first error. A tensor that is kept after its graph was
// built turns invalid too.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const GraphBuilder* builder, ValueId id);

  bool valid() const { return id_ != kNoValue && builder() != nullptr; }
  // Whether it was kept after its graph was built.
  bool expired() const { return builder_.expired(); }
  ValueId id() const { return id_; }
  // Null for a default-constructed or expired tensor.
  GraphBuilder* builder() const { return builder_.get(); }

  // An invalid tensor looks like an f32 scalar.
  TensorType type() const;
  DType dtype() const { return type().dtype; }
  Shape shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  int64_t elements() const { return type().elements(); }
  // A negative axis counts from the end. A missing one is an error, and
  // gives 1.
  int64_t dim(int64_t axis, std::source_location location =
                                std::source_location::current()) const;

 private:
  BuilderRef builder_;
  ValueId id_ = kNoValue;
};

// A tensor with the source line that passed it. Ops take their first argument
// as an Operand, which lets operators name the user's line too.
class Operand : public Tensor {
 public:
  Operand(  // NOLINT(google-explicit-constructor)
      Tensor tensor,
      std::source_location location = std::source_location::current())
      : Tensor(tensor), location_(location) {}

  const std::source_location& location() const { return location_; }
  // `other`, blamed on the same line.
  Operand With(Tensor other) const { return {other, location_}; }

 private:
  std::source_location location_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_TENSOR_H_
