#include <algorithm>
#include <string>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/walk.h"
#include "shardwright/kernels/random_parts.h"

namespace shardwright::cpu {
namespace {

// Maps the call's last operand to its result.
template <typename Loop>
Work BindMap(const KernelCall& call, Loop loop) {
  const Floats x = FloatsOf(call.inputs.back());
  const Floats y = FloatsOf(call.outputs[0]);
  return OverElements(
      call.outputs[0].type.elements(),
      [=](int64_t start, int64_t size) { loop(x + start, y + start, size); });
}

Work BindBinary(const KernelCall& call, ElementLoops::Binary loop) {
  const Floats a = FloatsOf(call.inputs[0]);
  const Floats b = FloatsOf(call.inputs[1]);
  const Floats y = FloatsOf(call.outputs[0]);
  const Shape& shape = call.outputs[0].type.shape;
  const Walk walk(shape, BroadcastStrides(call.inputs[0].type.shape, shape),
                  BroadcastStrides(call.inputs[1].type.shape, shape));
  return [=](ThreadPool& pool) {
    return walk.ForEachRun(pool, [&](const Walk::Run& run) {
      loop.run(a + run.places[0], walk.steps()[0], b + run.places[1],
               walk.steps()[1], y + run.start, run.size);
    });
  };
}

Work BindWithConstants(const KernelCall& call,
                       ElementLoops::WithConstants loop) {
  const auto& attributes = call.attributes.entries();
  const ElementLoops::Constants constants = {
      FloatAttribute(call, attributes.front().first),
      FloatAttribute(call, attributes.back().first)};
  const Floats a = FloatsOf(call.inputs.front());
  const Floats b = FloatsOf(call.inputs.back());
  const Floats y = FloatsOf(call.outputs[0]);
  return OverElements(
      call.outputs[0].type.elements(), [=](int64_t start, int64_t size) {
        loop.run(a + start, b + start, constants, y + start, size);
      });
}

Work BindAffine(const KernelCall& call) {
  const float scale = FloatAttribute(call, "scale");
  const float shift = FloatAttribute(call, "shift");
  return BindMap(call, [=](Floats x, Floats y, int64_t size) {
    ElementLoops::Get().affine(x, scale, shift, y, size);
  });
}

Work BindCast(const KernelCall& call) {
  const Buffer& x = call.inputs.back();
  if (IsFloat(x.type.dtype)) return BindMap(call, ElementLoops::Get().convert);
  const auto* integers = x.As<int32_t>();
  const Floats y = FloatsOf(call.outputs[0]);
  return OverElements(x.type.elements(), [=](int64_t start, int64_t size) {
    for (int64_t i = start; i < start + size; ++i) {
      y.Set(i, static_cast<float>(integers[i]));
    }
  });
}

Work BindAccumulate(const KernelCall& call) {
  return BindMap(call, ElementLoops::Get().accumulate);
}

Work BindDropout(const KernelCall& call) {
  const Floats x = FloatsOf(call.inputs[0]);
  const Floats y = FloatsOf(call.outputs[0]);
  const auto* key = call.inputs[1].As<uint32_t>();
  const double rate = call.attributes.Float("rate");
  const auto stream = static_cast<uint32_t>(call.attributes.Int("stream"));
  const int64_t count = call.inputs[0].type.elements();
  const int64_t per_sample = std::max(count, call.attributes.Int("whole")) /
                             call.attributes.Int("samples");
  const int64_t offset = call.attributes.Int("offset");
  const RandomParts parts(call.attributes);
  return OverElements(count, [=](int64_t start, int64_t size) {
    const ElementLoops::Draws draws{
        .seed = key[0] | (uint64_t{key[1]} << 32),
        .stream = stream,
        .step = key[2],
        .place = (key[3] * per_sample) + parts.Start(key) + offset + start};
    ElementLoops::Get().dropout(x + start, draws, rate, y + start, size);
  });
}

}  // namespace

void AddElementwiseKernels(Binders& binders) {
  for (const ElementLoops::Unary loop : ElementLoops::Get().unary) {
    binders[std::string(loop.op)] = [loop](const KernelCall& call) {
      return BindMap(call, loop.run);
    };
  }
  for (const ElementLoops::Binary loop : ElementLoops::Get().binary) {
    binders[std::string(loop.op)] = [loop](const KernelCall& call) {
      return BindBinary(call, loop);
    };
  }
  for (const auto loop : ElementLoops::Get().with_constants) {
    binders[std::string(loop.op)] = [loop](const KernelCall& call) {
      return BindWithConstants(call, loop);
    };
  }
  binders["accumulate"] = BindAccumulate;
  binders["affine"] = BindAffine;
  binders["cast"] = BindCast;
  binders["cast_into"] = BindCast;
  binders["dropout"] = BindDropout;
}

}  // namespace shardwright::cpu
