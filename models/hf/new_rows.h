// Rows of the embedding and the head for tokens that the weights never knew.

#ifndef SHARDWRIGHT_MODELS_HF_NEW_ROWS_H_
#define SHARDWRIGHT_MODELS_HF_NEW_ROWS_H_

#include <cstdint>
#include <span>

#include "shardwright/io/safetensors.h"

namespace shardwright::hf {

// Returns `weights`, but with the rows [begin, end) of each of `tables` at the
// mean of the rows before `begin`, of which there must be some. Those rows may
// lie beyond the stored ones. A table's mean is found when it is first needed.
io::TensorSource WithMeanRows(io::TensorSource weights,
                              std::span<const io::TensorSpec> tables,
                              int64_t begin, int64_t end);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_NEW_ROWS_H_
