#ifndef SHARDWRIGHT_MODELS_GPT_OSS_FAMILY_H_
#define SHARDWRIGHT_MODELS_GPT_OSS_FAMILY_H_

#include "shardwright/models/family/family.h"

namespace shardwright {

// gpt-oss, which has attention sinks, and experts with a clamped SwiGLU.
ModelFamily GptOssFamily();

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_GPT_OSS_FAMILY_H_
