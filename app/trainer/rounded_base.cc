#include "shardwright/app/trainer/rounded_base.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/engine/nf4_packing.h"
#include "shardwright/engine/quantized_weights.h"

namespace shardwright::trainer {
namespace {

class Nf4Rounder {
 public:
  Nf4Rounder(QuantizedWeights matrices, WeightSource weights)
      : matrices_(std::move(matrices)), weights_(std::move(weights)) {}

  absl::Status Read(std::string_view name, int64_t offset,
                    std::span<float> values) {
    const auto matrix = matrices_.find(name);
    if (matrix == matrices_.end()) return weights_(name, offset, values);
    const std::scoped_lock lock(mutex_);
    // A matrix's scales depend on all of it, and its pieces are read in a row.
    if (name != packed_name_) {
      SW_ASSIGN_OR_RETURN(
          words_, nf4::Pack(matrix->second,
                            std::bind_front(std::cref(weights_), name)));
      packed_name_ = name;
    }
    const auto words = [this](int64_t first, std::span<float> to) {
      std::copy_n(words_.begin() + first, to.size(), to.begin());
      return absl::OkStatus();
    };
    return nf4::Unpack(matrix->second, words, offset, values);
  }

 private:
  QuantizedWeights matrices_;
  WeightSource weights_;
  std::mutex mutex_;
  std::string packed_name_;
  std::vector<float> words_;
};

}  // namespace

absl::StatusOr<WeightSource> RoundedThroughNf4(const hf::ModelConfig& model,
                                               WeightSource weights) {
  SW_ASSIGN_OR_RETURN(QuantizedWeights matrices,
                      ChooseQuantized(*model.Build(1), /*trains=*/false));
  return WeightSource(std::bind_front(
      &Nf4Rounder::Read,
      std::make_shared<Nf4Rounder>(std::move(matrices), std::move(weights))));
}

}  // namespace shardwright::trainer
