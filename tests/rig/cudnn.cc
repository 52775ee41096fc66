// A stand-in for kernels/cuda/cudnn/planner.cc: attention by its definition,
// from the strides of the problem. Like cuDNN it rounds the probabilities, and
// uses its workspace.

#include <algorithm>
#include <cmath>
#include <vector>

#include "shardwright/kernels/cuda/cudnn/planner.h"
#include "shardwright/tests/rig/machine.h"

namespace shardwright::cuda::cudnn {
namespace {

using Fault = rig::Options::Cudnn;
using Row = std::vector<float>;

float Dot(const Row& a, const Row& b) {
  float sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

void AddScaled(Row& to, float factor, const Row& from) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

// One sample of the batch, and the element at which it begins in each tensor.
struct Sample {
  Sample(const Problem& p, const Addresses& at, int64_t item)
      : queries(p.length),
        keys(p.keys),
        in_q(item * p.length * p.query_stride),
        in_k(item * p.keys * p.key_stride),
        in_out(item * p.length * p.heads * p.size),
        in_lse(item * p.heads * p.length) {
    if (!p.ragged()) return;
    queries = keys = static_cast<const int32_t*>(at.lengths)[item];
    in_q = static_cast<const int64_t*>(at.query_offsets)[item];
    in_k = static_cast<const int64_t*>(at.key_offsets)[item];
    in_out = static_cast<const int64_t*>(at.out_offsets)[item];
    in_lse = static_cast<const int64_t*>(at.lse_offsets)[item];
  }

  int64_t queries;
  int64_t keys;
  int64_t in_q;
  int64_t in_k;
  int64_t in_out;
  int64_t in_lse;
};

// One key head of one sample, with its query heads.
class Group {
 public:
  Group(const Problem& problem, const Addresses& at, const Sample& sample,
        int64_t head)
      : p_(problem),
        at_(at),
        fault_(rig::Machine::Get().options.cudnn),
        sample_(sample),
        head_(head),
        dk_(sample.keys, Row(p_.size)),
        dv_(dk_) {}

  void Run() {
    const int64_t group = p_.heads / p_.key_heads;
    for (int64_t head = head_ * group; head < (head_ + 1) * group; ++head) {
      for (int64_t query = 0; query < sample_.queries; ++query)
        Visit(head, query);
    }
    for (int64_t key = 0; p_.backward && key < sample_.keys; ++key) {
      Write(at_.dk, KeyPlace(key), dk_[key]);
      Write(at_.dv, KeyPlace(key), dv_[key]);
    }
  }

 private:
  int64_t KeyPlace(int64_t key) const {
    return sample_.in_k + (key * p_.key_stride) + (head_ * p_.size);
  }

  Row Read(const void* data, int64_t place) const {
    Row row(p_.size);
    for (float& value : row) {
      value = Widen(p_.dtype, static_cast<const uint16_t*>(data)[place++]);
    }
    return row;
  }

  void Write(void* data, int64_t place, const Row& row) const {
    for (const float value : row) {
      static_cast<uint16_t*>(data)[place++] = Narrow(p_.dtype, value);
    }
  }

  void Visit(int64_t head, int64_t query) {
    const int64_t in_q =
        sample_.in_q + (query * p_.query_stride) + (head * p_.size);
    const int64_t in_out =
        sample_.in_out + (((query * p_.heads) + head) * p_.size);
    float& lse = static_cast<float*>(
        at_.lse)[sample_.in_lse + (p_.ragged() ? (query * p_.heads) + head
                                               : (head * p_.length) + query)];
    const int64_t window = p_.window + (fault_ == Fault::kWideWindow ? 1 : 0);
    const int64_t first =
        p_.window > 0 ? std::max<int64_t>(query + 1 - window, 0) : 0;
    const int64_t end = p_.causal ? query + 1 : p_.keys;
    const Row q = Read(at_.q, in_q);
    const auto score = [&](int64_t key) {
      return p_.scale * Dot(q, Read(at_.k, KeyPlace(key)));
    };
    if (!p_.backward) {
      double sum = 0;
      for (int64_t key = first; key < end; ++key)
        sum += std::exp(double{score(key)});
      lse = static_cast<float>(std::log(sum));
    }
    Row result(p_.size);
    for (int64_t key = first; key < end; ++key) {
      const float weight = std::exp(score(key) - lse);
      const float rounded = Widen(p_.dtype, Narrow(p_.dtype, weight));
      const Row v = Read(at_.v, KeyPlace(key));
      if (!p_.backward) {
        AddScaled(result, rounded, v);
        continue;
      }
      const Row dout = Read(at_.dout, in_out);
      const float slope =
          weight * (Dot(dout, v) - Dot(dout, Read(at_.out, in_out)));
      AddScaled(result, slope * p_.scale, Read(at_.k, KeyPlace(key)));
      AddScaled(dk_[key],
                slope * (fault_ == Fault::kWrongKeyGradient ? 1 : p_.scale), q);
      AddScaled(dv_[key], rounded, dout);
    }
    Write(p_.backward ? at_.dq : at_.out, p_.backward ? in_q : in_out, result);
  }

  Problem p_;
  Addresses at_;
  Fault fault_;
  Sample sample_;
  int64_t head_;
  std::vector<Row> dk_;
  std::vector<Row> dv_;
};

absl::Status Execute(const Problem& p, const Addresses& at, int gpu,
                     cudaStream_t stream) {
  const rig::Call call;
  rig::Machine& machine = rig::Machine::Get();
  const std::shared_ptr<rig::Queue> queue = machine.FindStream(stream);
  if (queue == nullptr || queue->gpu != gpu || gpu != rig::CurrentGpu()) {
    return absl::InternalError("the handle or stream is not the current GPU's");
  }
  for (const void* data : {at.q, at.k, at.v, at.out, at.lse, at.dout, at.dq,
                           at.dk, at.dv, at.workspace}) {
    if (reinterpret_cast<uintptr_t>(data) % 16 != 0) {
      return absl::InternalError("a tensor is misaligned");
    }
  }
  if (queue->captures_for == nullptr) ++machine.launches.cudnn;
  queue->tasks.emplace_back([=, &machine] {
    machine.ExposeTo(gpu);
    std::fill_n(static_cast<uint8_t*>(at.workspace), p.workspace_bytes, 0xff);
    for (int64_t item = 0; item < p.batch; ++item) {
      const Sample sample(p, at, item);
      if (p.ragged()) {
        const int64_t next =
            static_cast<const int64_t*>(at.query_offsets)[item + 1];
        if (sample.queries > p.length ||
            sample.in_q + (sample.queries * p.query_stride) > next ||
            next > p.ragged_tokens * p.query_stride) {
          machine.fault =
              rig::Refuse(cudaErrorLaunchFailure,
                          "ragged samples overlap, or are too long");
          return true;
        }
        if (sample.queries > 0) ++machine.launches.ragged_samples;
      }
      for (int64_t head = 0; head < p.key_heads; ++head)
        Group(p, at, sample, head).Run();
    }
    return true;
  });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> LocateLibrary() { return "the rig"; }

absl::StatusOr<int64_t> LoadedVersion() {
  const rig::Call call;
  return rig::Machine::Get().options.cudnn_version;
}

absl::StatusOr<Planner> OpenPlanner() {
  const rig::Call call;
  const Fault fault = rig::Machine::Get().options.cudnn;
  if (fault == Fault::kAbsent) return absl::NotFoundError("there is no cuDNN");
  return Planner([fault, gpu = rig::CurrentGpu()](
                     const Problem& problem) -> absl::StatusOr<Plan> {
    if (fault == Fault::kNoEngine || !IsNarrow(problem.dtype) ||
        problem.size % 8 != 0) {
      return absl::InternalError("there is no engine");
    }
    return Plan([=](const Addresses& at, cudaStream_t stream) {
      return Execute(problem, at, gpu, stream);
    });
  });
}

}  // namespace shardwright::cuda::cudnn
