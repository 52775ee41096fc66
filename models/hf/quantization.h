// Checkpoints whose weights are stored in fewer than 16 bits, with scales.

#ifndef SHARDWRIGHT_MODELS_HF_QUANTIZATION_H_
#define SHARDWRIGHT_MODELS_HF_QUANTIZATION_H_

#include <cstdint>

namespace shardwright::hf {

class ConfigDocument;

struct Quantization {
  enum class Method : uint8_t { kNone, kFp8, kMxfp4 };

  Method method = Method::kNone;
  // In fp8, a block of this size shares a scale.
  int64_t block_rows = 128;
  int64_t block_columns = 128;
};

// Reads quantization_config, and drops it, since an export is never quantized.
// It refuses the methods that cannot be loaded.
Quantization TakeQuantization(ConfigDocument& fields);

}  // namespace shardwright::hf

#endif  // SHARDWRIGHT_MODELS_HF_QUANTIZATION_H_
