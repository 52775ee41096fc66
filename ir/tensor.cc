#include "shardwright/ir/tensor.h"

#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"

namespace shardwright {

namespace {

std::mutex free_cells_mutex;

}  // namespace

BuilderRef::Cell* BuilderRef::free_cells = nullptr;

BuilderRef BuilderRef::Open(GraphBuilder* builder) {
  const std::scoped_lock lock(free_cells_mutex);
  BuilderRef ref;
  ref.cell_ = free_cells == nullptr
                  ? new Cell
                  : std::exchange(free_cells, free_cells->next_free);
  ref.cell_->builder = builder;
  ref.generation_ = ref.cell_->generation;
  return ref;
}

void BuilderRef::Close() const {
  const std::scoped_lock lock(free_cells_mutex);
  ++cell_->generation;
  cell_->next_free = std::exchange(free_cells, cell_);
}

Tensor::Tensor(const GraphBuilder* builder, ValueId id)
    : builder_(builder == nullptr ? BuilderRef() : builder->ref()), id_(id) {}

TensorType Tensor::type() const {
  return valid() ? builder()->graph().type(id_) : TensorType{};
}

int64_t Tensor::dim(int64_t axis, std::source_location location) const {
  const TensorType own = type();
  if (axis >= -own.rank() && axis < own.rank()) return own.dim(axis);
  Fail({*this, location}, "dim",
       absl::StrCat(ToString(own), " has no axis ", axis));
  return 1;
}

}  // namespace shardwright
