// Runs a chain on a block of elements at a time. The steps are the loops of the
// single ops, and pass their results on through the first cache.

#include "shardwright/ir/chain.h"

#include <algorithm>
#include <array>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"

namespace shardwright::cpu {
namespace {

constexpr int64_t kBlock = 1024;
constexpr int kMaxValues = Chain::kMaxOperands + Chain::kMaxSteps;

// Where a value of the chain is.
struct Value {
  DType dtype = DType::kF32;
  void* whole = nullptr;  // Null for a step that is no result.
  // For an operand that is broadcast, and 0 for any other value.
  int64_t elements = 0;
  int64_t repeat = 0;
};

// Spreads a broadcast operand over `count` elements, from `start` on.
void Spread(const Value& operand, int64_t start, int64_t count, Floats to) {
  const Floats from(operand.whole, operand.dtype);
  for (int64_t done = 0, run = 0; done < count; done += run) {
    const int64_t place = start + done;
    const int64_t index = place / operand.repeat % operand.elements;
    if (operand.repeat == 1) {
      run = std::min(count - done, operand.elements - index);
      ElementLoops::Get().convert(from + index, to + done, run);
    } else {
      run = std::min(count - done, operand.repeat - (place % operand.repeat));
      std::fill_n(to.f32() + done, run, from.Get(index));
    }
  }
}

// Takes the step's first and last operand, and its result.
using Loop = std::function<void(Floats, Floats, Floats, int64_t)>;

Loop LoopOf(const Chain::Step& step) {
  const ElementLoops& loops = ElementLoops::Get();
  if (step.op == "affine") {
    return
        [affine = loops.affine, scale = static_cast<float>(step.constants[0]),
         shift = static_cast<float>(step.constants[1])](
            Floats x, Floats /*same*/, Floats y, int64_t count) {
          affine(x, scale, shift, y, count);
        };
  }
  if (!step.constants.empty()) {
    const ElementLoops::Constants constants = {
        static_cast<float>(step.constants.front()),
        static_cast<float>(step.constants.back())};
    return [run = loops.WithConstantsOf(step.op), constants](
               Floats a, Floats b, Floats y, int64_t count) {
      run(a, b, constants, y, count);
    };
  }
  if (step.operands.size() == 1) {
    return [run = step.op == "cast" ? loops.convert : loops.UnaryOf(step.op)](
               Floats x, Floats /*same*/, Floats y, int64_t count) {
      run(x, y, count);
    };
  }
  return [run = loops.BinaryOf(step.op)](Floats a, Floats b, Floats y,
                                         int64_t count) {
    run(a, 1, b, 1, y, count);
  };
}

class Evaluator {
 public:
  Evaluator(const Chain& chain, const KernelCall& call) : chain_(chain) {
    const int64_t count = call.outputs[0].type.elements();
    for (int i = 0; i < chain.operand_count(); ++i) {
      const Buffer& operand = call.inputs[i];
      Value& value = values_.emplace_back(operand.type.dtype, operand.data);
      if (operand.type.elements() == count) continue;
      value.elements = operand.type.elements();
      value.repeat = value.elements == 1 ? count : chain.repeats[i];
    }
    for (const Chain::Step& step : chain.steps) {
      values_.push_back({step.dtype});
      loops_.push_back(LoopOf(step));
    }
    for (size_t i = 0; i < chain.results.size(); ++i) {
      values_[chain.results[i]].whole = call.outputs[i].data;
    }
  }

  void operator()(int64_t start, int64_t size) const {
    for (int64_t done = 0; done < size; done += kBlock) {
      RunBlock(start + done, std::min(kBlock, size - done));
    }
  }

 private:
  void RunBlock(int64_t start, int64_t count) const {
    alignas(64) std::array<std::array<float, kBlock>, kMaxValues> blocks;
    std::array<Floats, kMaxValues> places;
    for (size_t i = 0; i < values_.size(); ++i) {
      const Value& value = values_[i];
      if (value.repeat != 0) {
        places[i] = blocks[i].data();
        Spread(value, start, count, places[i]);
      } else if (value.whole != nullptr) {
        places[i] = Floats(value.whole, value.dtype) + start;
      } else {
        places[i] = Floats(blocks[i].data(), value.dtype);
      }
    }
    for (size_t i = 0; i < loops_.size(); ++i) {
      const std::vector<int>& operands = chain_.steps[i].operands;
      loops_[i](places[operands.front()], places[operands.back()],
                places[chain_.operand_count() + i], count);
    }
  }

  Chain chain_;
  std::vector<Value> values_;
  std::vector<Loop> loops_;
};

absl::StatusOr<Work> BindChain(const KernelCall& call) {
  SW_ASSIGN_OR_RETURN(const Chain chain,
                      Chain::FromAttributes(call.attributes));
  return OverElements(call.outputs[0].type.elements(), Evaluator(chain, call));
}

}  // namespace

void AddChainKernels(Binders& binders) { binders["chain"] = BindChain; }

}  // namespace shardwright::cpu
