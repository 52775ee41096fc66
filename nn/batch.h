#ifndef SHARDWRIGHT_NN_BATCH_H_
#define SHARDWRIGHT_NN_BATCH_H_

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace shardwright {

// The values of one of a model's inputs, sample after sample.
using Column = std::variant<std::vector<float>, std::vector<int32_t>>;

// A column for each input, by name. All hold the same number of samples.
using Batch = std::map<std::string, Column>;

}  // namespace shardwright

#endif  // SHARDWRIGHT_NN_BATCH_H_
