#include "shardwright/kernels/cuda/cutlass/trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "shardwright/kernels/cuda/cutlass/groups.h"
#include "shardwright/kernels/cuda/grouped/mma.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda::grouped {
namespace {

// More than one of CUTLASS's tiles each way, and no multiple of them.
constexpr int kCheckedWidth = 264;
constexpr std::array kCheckedOffsets = {0, 0, 131, 132, 132, 200};
// In L2. bf16 rounds by up to 0.004, and a sum that misses one row of those is
// off by several times this.
constexpr double kCheckedTolerance = 0.01;

// Enough tiles to fill a GPU.
constexpr int kTimedWidth = 2048;
constexpr int kTimedRows = 4096;
// The two kernels may round differently, so a close race must end alike in
// every run. CUTLASS wins it. Its second launch alone takes a few microseconds.
constexpr float kSlowerByShare = 0.1;
constexpr float kSlowerByMilliseconds = 0.02;

class CutlassTrial {
 public:
  CutlassTrial(int gpu, Stream& stream, const Problem& like)
      : device_(gpu), stream_(CudaStream::From(stream)), like_(like) {}
  CutlassTrial(const CutlassTrial&) = delete;
  CutlassTrial& operator=(const CutlassTrial&) = delete;
  // After a failure, work on the memory may still be queued.
  ~CutlassTrial() { stream_.Synchronize().IgnoreError(); }

  absl::Status Run(int64_t workspace_bytes) {
    SW_ASSIGN_OR_RETURN(std::byte* const workspace, Allocate(workspace_bytes));
    workspace_ = {workspace, static_cast<size_t>(workspace_bytes)};
    SW_RETURN_IF_ERROR(CompareResults());
    return CompareTimes();
  }

 private:
  using TimedEvent = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

  // A problem in the trial's memory, with both kernels bound to it.
  struct Case {
    void* result = nullptr;
    int64_t elements = 0;  // Of the result, over all groups.
    Kernel ours;
    Kernel theirs;
  };

  absl::Status CompareResults() {
    SW_ASSIGN_OR_RETURN(const Case small, Make(kCheckedOffsets, kCheckedWidth));
    SW_ASSIGN_OR_RETURN(const std::vector<float> expected,
                        ResultOf(small.ours, small));
    SW_ASSIGN_OR_RETURN(const std::vector<float> actual,
                        ResultOf(small.theirs, small));
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      error += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    // A NaN fails too.
    if (std::sqrt(error / size) <= kCheckedTolerance) return absl::OkStatus();
    return Internal("on a small case, its result is off from our kernel's by ",
                    100 * std::sqrt(error / size), "%");
  }

  // The two take turns, and each counts with its best.
  absl::Status CompareTimes() {
    const int rows = std::max(1, std::min(like_.rows, kTimedRows) / 4);
    SW_ASSIGN_OR_RETURN(
        const Case large,
        Make(std::array{0, rows, 2 * rows, 3 * rows, 4 * rows}, kTimedWidth));
    constexpr int kTurns = 6;
    std::vector<TimedEvent> marks;
    SW_RETURN_IF_ERROR(Mark(marks));
    for (int turn = 0; turn < kTurns; ++turn) {
      SW_RETURN_IF_ERROR(turn % 2 == 0 ? large.ours() : large.theirs());
      SW_RETURN_IF_ERROR(Mark(marks));
    }
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    float ours = INFINITY;
    float theirs = INFINITY;
    for (int turn = 0; turn < kTurns; ++turn) {
      float time = 0;
      SW_RETURN_IF_ERROR(Check(
          cudaEventElapsedTime(&time, marks[turn].get(), marks[turn + 1].get()),
          "cudaEventElapsedTime"));
      float& best = turn % 2 == 0 ? ours : theirs;
      best = std::min(best, time);
    }
    if (theirs <= (ours * (1 + kSlowerByShare)) + kSlowerByMilliseconds) {
      return absl::OkStatus();
    }
    return Internal("on a trial it was slower than our kernel");
  }

  absl::Status Mark(std::vector<TimedEvent>& marks) {
    SW_RETURN_IF_ERROR(stream_.Select());
    cudaEvent_t event = nullptr;
    SW_RETURN_IF_ERROR(Check(cudaEventCreateWithFlags(&event, cudaEventDefault),
                             "cudaEventCreateWithFlags"));
    marks.emplace_back(event, cudaEventDestroy);
    return Check(cudaEventRecord(event, stream_.handle()), "cudaEventRecord");
  }

  // Any addend is the result itself, as it is in a step.
  absl::StatusOr<Case> Make(std::span<const int32_t> offsets, int most_width) {
    Problem p = like_;
    p.groups = static_cast<int>(offsets.size()) - 1;
    p.rows = offsets.back();
    const auto bytes = static_cast<int64_t>(offsets.size_bytes());
    SW_ASSIGN_OR_RETURN(void* const own_offsets, Allocate(bytes));
    SW_RETURN_IF_ERROR(stream_.Copy(own_offsets, offsets.data(), bytes));
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    p.offsets = static_cast<int32_t*>(own_offsets);

    const Matrix* stack = p.product == Product::kWeightGradient ? &p.c : &p.b;
    Case
        made;  // It is left with the size and the place of c, which comes last.
    for (Matrix* matrix : {&p.a, &p.b, &p.c}) {
      matrix->width = std::min(matrix->width, most_width);
      matrix->height =
          matrix == stack ? std::min(matrix->height, most_width) : p.rows;
      const DType dtype = matrix == &p.c ? p.result_dtype : p.dtype;
      const int64_t each = int64_t{matrix->height} * matrix->width;
      made.elements = each * (matrix == stack ? p.groups : 1);
      SW_ASSIGN_OR_RETURN(std::byte* const data,
                          Allocate(made.elements * SizeOf(dtype)));
      SW_RETURN_IF_ERROR(FillRandomly(data, dtype, made.elements));
      matrix->data = made.result = data;
      for (int group = 0; matrix == stack && group < p.groups; ++group) {
        p.of_group[group] = data + (group * each * SizeOf(dtype));
      }
    }
    if (p.addend != nullptr) p.addend = p.c.data;
    p.factors_aligned = p.result_aligned = true;
    SW_ASSIGN_OR_RETURN(made.ours, BindMma(stream_, p));
    SW_ASSIGN_OR_RETURN(made.theirs, BindCutlass(stream_, p, workspace_));
    return made;
  }

  absl::StatusOr<std::vector<float>> ResultOf(const Kernel& kernel,
                                              const Case& test) {
    const DType dtype = like_.result_dtype;
    const int64_t bytes = test.elements * SizeOf(dtype);
    // Without an addend, what was there is NaN and must not be read.
    SW_RETURN_IF_ERROR(like_.addend != nullptr
                           ? FillRandomly(test.result, dtype, test.elements)
                           : stream_.Memset(test.result, 0xff, bytes));
    SW_RETURN_IF_ERROR(kernel());
    std::vector<float> values(test.elements);
    std::vector<uint16_t> bits(IsNarrow(dtype) ? values.size() : 0);
    void* to = bits.empty() ? static_cast<void*>(values.data()) : bits.data();
    SW_RETURN_IF_ERROR(stream_.Copy(to, test.result, bytes));
    SW_RETURN_IF_ERROR(stream_.Synchronize());
    std::ranges::transform(bits, values.begin(),
                           [&](uint16_t value) { return Widen(dtype, value); });
    return values;
  }

  // The same numbers each time, which repeat after a prime count of them.
  absl::Status FillRandomly(void* to, DType dtype, int64_t elements) {
    const int64_t period = std::min<int64_t>(elements, 65521);
    std::mt19937 random(elements);
    std::uniform_real_distribution<float> uniform(-2, 2);
    std::vector<float> values(period);
    std::ranges::generate(values, [&] { return uniform(random); });
    std::vector<uint16_t> bits(period);
    std::ranges::transform(values, bits.begin(),
                           [&](float value) { return Narrow(dtype, value); });
    const void* from =
        IsNarrow(dtype) ? static_cast<void*>(bits.data()) : values.data();
    absl::Status status;
    for (int64_t done = 0; done < elements && status.ok(); done += period) {
      status =
          stream_.Copy(static_cast<std::byte*>(to) + (done * SizeOf(dtype)),
                       from, std::min(period, elements - done) * SizeOf(dtype));
    }
    status.Update(stream_.Synchronize());
    return status;
  }

  absl::StatusOr<std::byte*> Allocate(int64_t bytes) {
    SW_ASSIGN_OR_RETURN(memory_.emplace_back(),
                        device_.Allocate(bytes, MemoryKind::kDevice));
    return memory_.back().get();
  }

  CudaDevice device_;
  CudaStream& stream_;
  const Problem& like_;
  std::span<std::byte> workspace_;
  std::vector<Memory> memory_;
};

}  // namespace

absl::Status TryCutlass(int gpu, Stream& stream, const Problem& problem,
                        int64_t workspace_bytes) {
  return CutlassTrial(gpu, stream, problem).Run(workspace_bytes);
}

}  // namespace shardwright::cuda::grouped
