#include "shardwright/engine/weight_source.h"

#include <utility>

namespace shardwright {
namespace {

struct LastingSource {
  absl::Status operator()(std::string_view name, int64_t offset,
                          std::span<float> values) const {
    return source(name, offset, values);
  }

  WeightSource source;
};

}  // namespace

WeightSource Lasting(WeightSource source) {
  if (!source) return nullptr;
  return LastingSource{std::move(source)};
}

bool IsLasting(const WeightSource& source) {
  return source.target<LastingSource>() != nullptr;
}

}  // namespace shardwright
