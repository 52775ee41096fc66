#include "shardwright/data/loader.h"

namespace shardwright::data {

Loader::Loader(const Dataset& dataset, const Sampler& sampler, Position start)
    : dataset_(dataset), sampler_(sampler), position_(start), ahead_(start) {
  ReadAhead();
}

absl::StatusOr<Batch> Loader::Next() {
  absl::StatusOr<Batch> batch = next_.get();
  position_ = ahead_;
  ReadAhead();
  return batch;
}

void Loader::ReadAhead() {
  next_ = std::async(std::launch::async,
                     [&dataset = dataset_, indices = sampler_.Take(ahead_)] {
                       return dataset.Read(indices);
                     });
}

}  // namespace shardwright::data
