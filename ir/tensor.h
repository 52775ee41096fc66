#ifndef SHARDWRIGHT_IR_TENSOR_H_
#define SHARDWRIGHT_IR_TENSOR_H_

#include <cstdint>
#include <source_location>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/type.h"

namespace shardwright {

class GraphBuilder;

// A value of a graph under construction: a cheap handle with a type and no
// data. An op that fails gives an invalid tensor, and so does every op on it;
// the builder keeps the first error.
class Tensor {
 public:
  Tensor() = default;
  Tensor(GraphBuilder* builder, ValueId id) : builder_(builder), id_(id) {}

  bool valid() const { return id_ != kNoValue; }
  ValueId id() const { return id_; }
  // Null for a default-constructed tensor.
  GraphBuilder* builder() const { return builder_; }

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
  GraphBuilder* builder_ = nullptr;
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
