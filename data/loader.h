#ifndef SHARDWRIGHT_DATA_LOADER_H_
#define SHARDWRIGHT_DATA_LOADER_H_

#include <future>

#include "absl/status/statusor.h"
#include "shardwright/data/dataset.h"
#include "shardwright/data/sampler.h"

namespace shardwright::data {

// Gives the batch of each step in turn. It reads a batch on another thread
// while the one before is in use.
class Loader {
 public:
  // `dataset` must outlive it.
  Loader(const Dataset& dataset, const Sampler& sampler, Position start = {});

  absl::StatusOr<Batch> Next();
  // The position after the batches that Next has returned.
  Position position() const { return position_; }

 private:
  void ReadAhead();

  const Dataset& dataset_;
  Sampler sampler_;
  Position position_;
  Position ahead_;  // The position after the batch that is being read.
  std::future<absl::StatusOr<Batch>> next_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_LOADER_H_
