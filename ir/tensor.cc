#include "shardwright/ir/tensor.h"

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"

namespace shardwright {

TensorType Tensor::type() const {
  return valid() ? builder_->graph().type(id_) : TensorType{};
}

int64_t Tensor::dim(int64_t axis, std::source_location location) const {
  const TensorType own = type();
  if (axis >= -own.rank() && axis < own.rank()) return own.dim(axis);
  Fail({*this, location}, "dim",
       absl::StrCat(ToString(own), " has no axis ", axis));
  return 1;
}

}  // namespace shardwright
