// The rotary settings of a config.json, resolved as transformers 5 does.

#ifndef SHARDWRIGHT_MODELS_HF_ROTARY_FIELDS_H_
#define SHARDWRIGHT_MODELS_HF_ROTARY_FIELDS_H_

#include <cstdint>

#include "shardwright/io/json.h"
#include "shardwright/models/hf/config_fields.h"
#include "shardwright/nn/rotary.h"

namespace shardwright::hf {

struct RotarySettings {
  double theta = 10000;
  nn::RotaryScaling scaling;
};

// The two numbers are the family's defaults. It writes the settings back in the
// spellings of transformers 4 and 5.
RotarySettings ReadRotary(ConfigFields& fields, double theta,
                          int64_t max_position_embeddings);

// The value of `rope_scaling`.
io::Json DescribeScaling(const nn::RotaryScaling& scaling);

// The longest sequence of a model whose max_position_embeddings is `positions`.
// Published configs often leave that field as it was before the scaling.
int64_t ScaledPositions(const nn::RotaryScaling& scaling, int64_t positions);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_ROTARY_FIELDS_H_
