// The rotary settings of a config.json, resolved as transformers 5 does.

#ifndef SHARDWRIGHT_MODELS_FAMILY_ROTARY_FIELDS_H_
#define SHARDWRIGHT_MODELS_FAMILY_ROTARY_FIELDS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "shardwright/models/family/model_fields.h"
#include "shardwright/nn/rotary.h"

namespace shardwright {

// What a family's config means where it does not give these fields.
struct RotaryDefaults {
  double rope_theta = 10000;
  int64_t max_position_embeddings = 2048;
  // A family without it rotates the whole head, whatever that field says.
  std::optional<double> partial_rotary_factor;
  // Whether LongRoPE is the family's one kind of scaling, as it is Phi's.
  bool longrope = false;
};

// Reads rope_theta, rope_scaling and rope_parameters, and sets the model's
// length limit. The export gets the spellings of both transformers 4 and 5.
nn::Rotary ReadRotary(ModelFields& fields, const RotaryDefaults& defaults = {});

struct RotaryByLayerType {
  nn::Rotary full_attention;
  nn::Rotary sliding_attention;
};

// The same for a family whose layers with a window have a theta of their own.
// transformers 4 has that in the field `sliding_field`, unless that is empty,
// and 5 has a member of rope_parameters for each type of layer. Only layers
// with full attention can be scaled.
RotaryByLayerType ReadRotaryByLayerType(ModelFields& fields,
                                        const RotaryDefaults& defaults,
                                        const std::string& sliding_field,
                                        double sliding_theta);

// The same for a family that only transformers 5 knows, and whose layers have
// the rope_type default or proportional. `absent` is for a config without
// rope_parameters.
RotaryByLayerType ReadProportionalRotary(ModelFields& fields,
                                         const RotaryByLayerType& absent);

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_FAMILY_ROTARY_FIELDS_H_
