#include <algorithm>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/walk.h"

namespace shardwright::cpu {
namespace {

// Elements of a buffer: the first is `offset` in, and `strides` lead on.
struct Window {
  void* data = nullptr;
  Strides strides;
  int64_t offset = 0;
};

Window Whole(const Buffer& buffer) {
  return {buffer.data, DenseStrides(buffer.type.shape)};
}

Window From(const Buffer& buffer, int64_t axis, int64_t start) {
  Window window = Whole(buffer);
  window.offset = start * window.strides[axis];
  return window;
}

template <typename Bits>
Work CopyBits(const Shape& shape, const Window& from, const Window& to) {
  const Bits* source = static_cast<Bits*>(from.data) + from.offset;
  Bits* target = static_cast<Bits*>(to.data) + to.offset;
  const Walk walk(shape, from.strides, to.strides);
  return [=](ThreadPool& pool) {
    return walk.ForEachRun(pool, [&](const Walk::Run& run) {
      const Bits* x = source + run.places[0];
      Bits* y = target + run.places[1];
      const auto [x_step, y_step] = walk.steps();
      if (x_step == 1 && y_step == 1) {
        std::copy_n(x, run.size, y);
      } else {
        for (int64_t i = 0; i < run.size; ++i) y[i * y_step] = x[i * x_step];
      }
    });
  };
}

// Copies between two windows of the given type.
Work Copy(const TensorType& type, const Window& from, const Window& to) {
  return SizeOf(type.dtype) == 2 ? CopyBits<uint16_t>(type.shape, from, to)
                                 : CopyBits<uint32_t>(type.shape, from, to);
}

template <typename T>
Work Fill(const Buffer& buffer, T value) {
  T* y = buffer.As<T>();
  return OverElements(buffer.type.elements(), [=](int64_t start, int64_t size) {
    std::fill_n(y + start, size, value);
  });
}

Work BindFill(const KernelCall& call) {
  const Buffer& y = call.outputs[0];
  if (y.type.dtype == DType::kI32) {
    return Fill(y, static_cast<int32_t>(call.attributes.Float("value")));
  }
  const float value = FloatAttribute(call, "value");
  return y.type.dtype == DType::kF32 ? Fill(y, value)
                                     : Fill(y, Narrow(y.type.dtype, value));
}

Work BindIota(const KernelCall& call) {
  auto* y = call.outputs[0].As<int32_t>();
  const Shape& shape = call.outputs[0].type.shape;
  // An element's index along the axis is its place under these strides.
  Strides strides(shape.size());
  strides[call.attributes.Int("axis")] = 1;
  const Walk walk(shape, strides, strides);
  return [=](ThreadPool& pool) {
    return walk.ForEachRun(pool, [&](const Walk::Run& run) {
      for (int64_t i = 0; i < run.size; ++i) {
        y[run.start + i] =
            static_cast<int32_t>(run.places[0] + (i * walk.steps()[0]));
      }
    });
  };
}

Work BindBroadcast(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const Buffer& y = call.outputs[0];
  return Copy(y.type, {x.data, BroadcastStrides(x.type.shape, y.type.shape)},
              Whole(y));
}

Work BindTranspose(const KernelCall& call) {
  const Window x = Whole(call.inputs[0]);
  Window permuted{x.data};
  for (const int64_t axis : call.attributes.Ints("permutation")) {
    permuted.strides.push_back(x.strides[axis]);
  }
  return Copy(call.outputs[0].type, permuted, Whole(call.outputs[0]));
}

Work BindSlice(const KernelCall& call) {
  const Window part = From(call.inputs[0], call.attributes.Int("axis"),
                           call.attributes.Int("start"));
  return Copy(call.outputs[0].type, part, Whole(call.outputs[0]));
}

Work BindConcat(const KernelCall& call) {
  const int64_t axis = call.attributes.Int("axis");
  std::vector<Work> copies;
  int64_t start = 0;
  for (const Buffer& part : call.inputs) {
    copies.push_back(
        Copy(part.type, Whole(part), From(call.outputs[0], axis, start)));
    start += part.type.dim(axis);
  }
  return [copies = std::move(copies)](ThreadPool& pool) {
    for (const Work& copy : copies) SW_RETURN_IF_ERROR(copy(pool));
    return absl::OkStatus();
  };
}

}  // namespace

void AddLayoutKernels(Binders& binders) {
  binders["broadcast"] = BindBroadcast;
  binders["concat"] = BindConcat;
  binders["fill"] = BindFill;
  binders["iota"] = BindIota;
  binders["slice"] = BindSlice;
  binders["transpose"] = BindTranspose;
}

}  // namespace shardwright::cpu
