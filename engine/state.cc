#include "shardwright/engine/state.h"

#include "shardwright/ir/nf4.h"

namespace shardwright {

int64_t SlotSize(const Shape& shape, std::string_view slot) {
  const std::optional<nf4::Matrix> matrix = nf4::Matrix::Stored(slot, shape);
  return matrix ? matrix->layout().words() : Elements(shape);
}

}  // namespace shardwright
