#include "shardwright/kernels/cuda/cudnn/trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "shardwright/ir/op.h"
#include "shardwright/kernels/attention_heads.h"
#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda::cudnn {
namespace {

// More than one of cuDNN's tiles, and no multiple of them.
constexpr int64_t kPositions = 192;
// In L2. bf16 rounds by up to 0.004, and a mask that is off by one key moves
// the results by several times this.
constexpr double kTolerance = 0.02;

// For packed rows: samples that cuDNN gets, among others that are too short.
constexpr std::array kSampleLengths = {70, 5, 90, 1, 26, 3, 150, 1, 38};
static_assert(std::accumulate(kSampleLengths.begin(), kSampleLengths.end(),
                              0) == 2 * kPositions);

// The operands q, k and v, and the attributes, of the small case.
Signature Shrink(const KernelCall& call) {
  const Qkv all = Qkv::Operands(call);
  const bool grouped = all.q.type.dim(2) != all.k.type.dim(2);
  const auto shrunk = [](TensorType type, int64_t heads) {
    type.shape = {std::min<int64_t>(type.dim(0), 2),
                  std::min(type.dim(1), kPositions), heads, type.dim(3)};
    return type;
  };
  const int64_t key_heads = std::min<int64_t>(all.k.type.dim(2), 2);
  const int64_t heads = grouped ? 2 * key_heads : key_heads;
  Signature small{.attributes = call.attributes};
  if (call.attributes.Int("joined_heads") != 0) {
    small.inputs.assign(3, shrunk(all.q.type, heads + (2 * key_heads)));
    small.attributes.Set("joined_heads", heads);
  } else {
    small.inputs.assign(3, shrunk(all.k.type, key_heads));
    small.inputs[0] = shrunk(all.q.type, heads);
  }
  if (const int64_t window = call.attributes.Int("window");
      window > 0 && window < all.q.type.dim(1)) {
    small.attributes.Set("window", std::min<int64_t>(window, 16));
  }
  return small;
}

class Trial {
 public:
  Trial(const KernelCall& call, int gpu, const Target& target)
      : device_(gpu),
        target_(target),
        stream_(*call.stream),
        small_(Shrink(call)) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  // After a failure, work on the memory may still be queued.
  ~Trial() { stream_.Synchronize().IgnoreError(); }

  absl::Status Run(const Binder& tried, const Binder& trusted) {
    // Scores of order 1, whatever the scale.
    const TensorType& q = small_.inputs[0];
    const double spread =
        std::clamp(1 / std::sqrt(std::abs(small_.attributes.Float("scale")) *
                                 std::sqrt(static_cast<double>(q.dim(3)))),
                   0.01, 10.0);
    std::vector<Buffer> operands;
    for (const TensorType& type : small_.inputs) {
      if (!operands.empty() && small_.attributes.Int("joined_heads") != 0) {
        operands.push_back(operands[0]);
      } else {
        SW_ASSIGN_OR_RETURN(operands.emplace_back(), Random(type, spread));
      }
    }
    if (small_.attributes.Bool("packed")) {
      SW_ASSIGN_OR_RETURN(operands.emplace_back(),
                          Positions(q.dim(0), q.dim(1)));
    }
    SW_ASSIGN_OR_RETURN(const std::vector<Buffer> saved,
                        Compare("attention", operands, tried, trusted));
    SW_ASSIGN_OR_RETURN(const Buffer dout, Random(saved[0].type, 1));
    operands.insert(operands.begin() + 3, {saved[0], saved[1], dout});
    return Compare("attention_grad", operands, tried, trusted).status();
  }

 private:
  // Full of NaN.
  absl::StatusOr<std::byte*> Allocate(int64_t bytes) {
    SW_ASSIGN_OR_RETURN(memory_.emplace_back(),
                        device_.Allocate(bytes, MemoryKind::kDevice));
    SW_RETURN_IF_ERROR(stream_.Memset(memory_.back().get(), 0xff, bytes));
    return memory_.back().get();
  }

  absl::StatusOr<Buffer> Random(const TensorType& type, double deviation) {
    std::normal_distribution<float> normal(0, static_cast<float>(deviation));
    std::vector<uint16_t> bits(type.elements());
    for (uint16_t& value : bits) value = Narrow(type.dtype, normal(random_));
    return Upload(type, bits.data());
  }

  absl::StatusOr<Buffer> Positions(int64_t rows, int64_t length) {
    std::vector<int32_t> positions;
    for (const int sample : kSampleLengths) {
      for (int i = 0; i < sample; ++i) {
        const bool begins = i == 0 || std::ssize(positions) % length == 0;
        positions.push_back(begins ? 0 : positions.back() + 1);
      }
    }
    return Upload({DType::kI32, {rows, length}}, positions.data());
  }

  absl::StatusOr<Buffer> Upload(const TensorType& type, const void* values) {
    SW_ASSIGN_OR_RETURN(void* data, Allocate(type.bytes()));
    SW_RETURN_IF_ERROR(stream_.Copy(data, values, type.bytes()));
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    return Buffer{type, data};
  }

  absl::StatusOr<std::vector<float>> Read(const Buffer& buffer) {
    const TensorType& type = buffer.type;
    std::vector<float> values(type.elements());
    std::vector<uint16_t> bits(IsNarrow(type.dtype) ? values.size() : 0);
    void* to = bits.empty() ? static_cast<void*>(values.data()) : bits.data();
    SW_RETURN_IF_ERROR(stream_.Copy(to, buffer.data, type.bytes()));
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    std::ranges::transform(bits, values.begin(), [&](uint16_t value) {
      return Widen(type.dtype, value);
    });
    return values;
  }

  absl::StatusOr<std::vector<Buffer>> Launch(
      const char* name, const std::vector<Buffer>& operands,
      const Binder& bind) {
    const OpDef& op = *FindOp(name);
    Signature signature{.attributes = small_.attributes};
    for (const Buffer& operand : operands)
      signature.inputs.push_back(operand.type);
    SW_RETURN_IF_ERROR(InferTypes(op, signature));
    KernelCall call{name, signature.attributes, operands};
    call.stream = &stream_;
    for (const TensorType& type : signature.outputs) {
      SW_ASSIGN_OR_RETURN(void* data, Allocate(type.bytes()));
      call.outputs.push_back({type, data});
    }
    const int64_t bytes =
        catalog::ChooseKernel(op, signature, target_).workspace_bytes;
    SW_ASSIGN_OR_RETURN(std::byte* const workspace, Allocate(bytes));
    call.workspace = {workspace, static_cast<size_t>(bytes)};
    SW_ASSIGN_OR_RETURN(const Kernel kernel, bind(call));
    SW_RETURN_IF_ERROR(kernel());
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    return call.outputs;
  }

  // Gives the trusted results.
  absl::StatusOr<std::vector<Buffer>> Compare(
      const char* op, const std::vector<Buffer>& operands, const Binder& tried,
      const Binder& trusted) {
    SW_ASSIGN_OR_RETURN(const std::vector<Buffer> theirs,
                        Launch(op, operands, tried));
    SW_ASSIGN_OR_RETURN(std::vector<Buffer> ours,
                        Launch(op, operands, trusted));
    for (size_t i = 0; i < ours.size(); ++i) {
      SW_ASSIGN_OR_RETURN(const std::vector<float> actual, Read(theirs[i]));
      SW_ASSIGN_OR_RETURN(const std::vector<float> expected, Read(ours[i]));
      double error = 0;
      // A result that should be 0, as dq is under a window of 1, is all
      // rounding.
      double size = 1e-8 * static_cast<double>(actual.size());
      for (size_t j = 0; j < actual.size(); ++j) {
        error += std::pow(actual[j] - expected[j], 2);
        size += std::pow(expected[j], 2);
      }
      // A NaN fails too.
      if (error <= kTolerance * kTolerance * size) continue;
      return Internal("on a small case, result ", i, " of its ", op,
                      " is off from our kernel's by ",
                      100 * std::sqrt(error / size), "%");
    }
    return ours;
  }

  CudaDevice device_;
  Target target_;
  Stream& stream_;
  Signature small_;
  std::mt19937 random_{1};
  std::vector<Memory> memory_;
};

}  // namespace

absl::Status CompareOnSmallCase(const KernelCall& call, int gpu,
                                const Target& target, const Binder& tried,
                                const Binder& trusted) {
  return Trial(call, gpu, target).Run(tried, trusted);
}

}  // namespace shardwright::cuda::cudnn
