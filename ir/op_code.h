#ifndef SHARDWRIGHT_IR_OP_CODE_H_
#define SHARDWRIGHT_IR_OP_CODE_H_

#include <cstdint>

namespace shardwright {

// The built-in ops that passes and the executor recognise. Any other op is
// kOther, and they know it only by the rules in its OpDef.
enum class OpCode : uint8_t {
  kOther,
  kAccumulate,
  kAdd,
  kAllGather,
  kAllGatherParts,
  kAllReduce,
  kAllToAll,
  kAllToAllParts,
  kAttention,
  kAttentionGrad,
  kAwait,
  kBroadcast,
  kCast,
  kCastInto,
  kConcat,
  kCopy,
  kCrossEntropy,
  kCrossEntropyGrad,
  kDirectionOf,
  kFill,
  kGradient,
  kGradientOf,
  kInput,
  kKeepFloat32,
  kMatmul,
  kMove,
  kNorm,
  kOutput,
  kOwnPart,
  kOwnShard,
  kParameter,
  kPoison,
  kReduceScatter,
  kReduceScatterParts,
  kReport,
  kSlice,
  kState,
  kSum,
  kSumSquares,
  kTranspose,
  kView,
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_OP_CODE_H_
