#include "shardwright/conformance/harness.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/autograd.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/op.h"

namespace shardwright::conformance {
namespace {

// fp32 arithmetic, and then the one rounding that a 16-bit result is allowed.
constexpr Tolerance kFloat32{1e-5, 1e-5};
constexpr Tolerance kRoundedOnce{0x1p-8 + 1e-5, 1e-5};
constexpr Tolerance kRoundedOnceToFloat16{0x1p-11 + 1e-5, 1e-5};
// Several ops, each of which rounds.
constexpr Tolerance kFloat32Chain{2e-5, 2e-5};
constexpr Tolerance kBFloat16Chain{0x1p-5, 0x1p-5};
constexpr Tolerance kFloat16Chain{0x1p-8, 0x1p-8};

Array Generate(const Input& input, DType dtype, std::mt19937& random) {
  Array array = Zeros({input.dtype.value_or(dtype), input.shape});
  for (int64_t i = 0; i < array.size(); ++i) {
    const double unit = static_cast<double>(random()) * 0x1p-32;
    array[i] = input.values.empty()
                   ? input.low + (unit * (input.high - input.low))
                   : input.values[i % input.values.size()];
    if (array.type.dtype == DType::kI32) array[i] = std::floor(array[i]);
  }
  return Rounded(array);
}

bool HasKernel(const Backend& backend, const Entry& entry) {
  return !entry.cuda_only || backend.target.device == DeviceKind::kCuda;
}

// One case in one type, with its data and its graph.
class Trial {
 public:
  Trial(const Entry& entry, const Case& test, DType dtype) : entry_(entry) {
    for (const Input& input : test.inputs) {
      call_.in.push_back(Generate(input, dtype, random_));
      inputs_.push_back(builder_.Input(absl::StrCat("x", inputs_.size()),
                                       call_.in.back().type));
    }
    const TensorType declared{test.result.dtype.value_or(dtype),
                              test.result.shape};
    outputs_ = entry.build ? std::vector{entry.build(inputs_, test.attributes)}
                           : builder_.Add(entry.name, inputs_, test.attributes,
                                          Types(test.results, declared));
    if (!builder_.status().ok()) return;
    call_.attributes = entry.build ? test.attributes : last_node().attributes;
    if (entry.prepare) entry.prepare(call_);
    for (Array& input : call_.in) input = Rounded(input);
  }

  const absl::Status& status() const { return builder_.status(); }

  std::string Describe() const {
    std::string text = entry_.name;
    for (const Array& input : call_.in) {
      absl::StrAppend(&text, " ", ToString(input.type));
    }
    return text;
  }

  absl::Status CheckForward(const Backend& backend) const {
    Arrays expected = Expected(call_);
    if (entry_.exact)
      std::ranges::transform(expected, expected.begin(), Rounded);
    const Arrays rounded = RoundedOn(backend);
    SW_ASSIGN_OR_RETURN(const Arrays aligned, Run(backend, {}));
    SW_RETURN_IF_ERROR(CompareAll(aligned, expected, 1, rounded));

    const bool shifts =
        !entry_.needs_alignment || backend.target.device == DeviceKind::kCpu;
    SW_ASSIGN_OR_RETURN(const Arrays shifted,
                        Run(backend, {.misaligned = shifts}));
    SW_RETURN_IF_ERROR(
        WithContext(backend.target.device == DeviceKind::kCpu
                        ? CompareAll(shifted, aligned, 0)
                        : CompareAll(shifted, expected, 1, rounded),
                    "misaligned"));

    for (int input = 0; MayReuseSome(input); ++input) {
      if (!MayReuse(builder_.graph(), last_node(), input)) continue;
      SW_ASSIGN_OR_RETURN(const Arrays reused, Run(backend, {.reuse = input}));
      SW_RETURN_IF_ERROR(WithContext(CompareAll(reused, aligned, 0),
                                     absl::StrCat("over input ", input)));
    }
    return absl::OkStatus();
  }

  absl::Status CheckAgreement(const Backend& a, const Backend& b) const {
    SW_ASSIGN_OR_RETURN(const Arrays first, Run(a, {}));
    if (!HasKernel(b, entry_)) return CompareAll(first, Expected(call_), 1);
    SW_ASSIGN_OR_RETURN(const Arrays second, Run(b, {}));
    return CompareAll(first, second, 2, RoundedOn(a));
  }

  // Adds the backward graph, so it is the last use of a trial.
  absl::Status CheckGradient(const Backend& backend) {
    const Tensor y = outputs_[0];
    Arrays data = call_.in;
    data.push_back(Generate({.shape = y.shape()}, y.dtype(), random_));
    const std::vector<Tensor> gradients =
        Differentiate(y, builder_.Input("dy", y.type()), inputs_);
    SW_RETURN_IF_ERROR(builder_.status());
    SW_ASSIGN_OR_RETURN(const Arrays values,
                        Interpret(backend, builder_.graph(), data));
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (!IsFloat(inputs_[i].dtype())) continue;
      const Array actual = gradients[i].valid() ? values[gradients[i].id()]
                                                : Zeros(inputs_[i].type());
      SW_RETURN_IF_ERROR(
          WithContext(Compare(actual, Differences(i, data.back(), actual),
                              ChainTolerance()),
                      absl::StrCat("the gradient of input ", i)));
    }
    return absl::OkStatus();
  }

 private:
  const Node& last_node() const { return builder_.graph().nodes().back(); }

  bool MayReuseSome(int from) const {
    return !entry_.build && from < last_node().op->reusable_inputs &&
           from < std::ssize(inputs_);
  }

  Arrays Expected(Call call) const {
    return Evaluate(entry_.reference, std::move(call));
  }

  // The terms that the back end may round, or nothing.
  Arrays RoundedOn(const Backend& backend) const {
    const Reference& rounded = backend.target.device == DeviceKind::kCuda
                                   ? entry_.rounded_on_gpu
                                   : entry_.rounded_on_cpu;
    return rounded && IsNarrow(outputs_[0].dtype()) ? Evaluate(rounded, call_)
                                                    : Arrays();
  }

  Arrays Evaluate(const Reference& reference, Call call) const {
    for (const Tensor output : outputs_)
      call.out.push_back(Zeros(output.type()));
    reference(call);
    return std::move(call.out);
  }

  absl::StatusOr<Arrays> Run(const Backend& backend,
                             Placement placement) const {
    SW_ASSIGN_OR_RETURN(Arrays values, Interpret(backend, builder_.graph(),
                                                 call_.in, placement));
    Arrays results;
    for (const Tensor output : outputs_) {
      results.push_back(std::move(values[output.id()]));
    }
    return results;
  }

  Tolerance ChainTolerance() const {
    const Graph& graph = builder_.graph();
    for (ValueId id = 0; id < graph.value_count(); ++id) {
      if (graph.type(id).dtype == DType::kBF16) return kBFloat16Chain;
    }
    for (ValueId id = 0; id < graph.value_count(); ++id) {
      if (graph.type(id).dtype == DType::kF16) return kFloat16Chain;
    }
    return kFloat32Chain;
  }

  // Allows `times` the error that one back end may have.
  absl::Status CompareAll(const Arrays& actual, const Arrays& expected,
                          double times, const Arrays& rounded = {}) const {
    if (entry_.exact) times = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      Tolerance unit =
          actual[i].type.dtype == DType::kBF16 ? kRoundedOnce : kFloat32;
      if (actual[i].type.dtype == DType::kF16) unit = kRoundedOnceToFloat16;
      if (entry_.build || entry_.rounds_within) unit = ChainTolerance();
      SW_RETURN_IF_ERROR(
          WithContext(Compare(actual[i], expected[i],
                              {times * unit.relative, times * unit.typical},
                              rounded.empty() ? nullptr : &rounded[i]),
                      absl::StrCat("output ", i)));
    }
    return absl::OkStatus();
  }

  // The gradient of sum(y * dy) by central differences, for an even sample of
  // the input's elements. The others keep their values in `rest`.
  Array Differences(int input, const Array& dy, Array rest) const {
    constexpr int64_t kSamples = 48;
    constexpr double kStep = 1e-6;
    const auto moved = [&](int64_t index, double step) {
      Call call = call_;
      call.in[input][index] += step;
      return Expected(std::move(call))[0];
    };
    const int64_t samples = std::min(kSamples, rest.size());
    for (int64_t sample = 0; sample < samples; ++sample) {
      const int64_t i =
          sample * (rest.size() - 1) / std::max<int64_t>(samples - 1, 1);
      rest[i] = 0;
      if (entry_.is_constant && entry_.is_constant(call_, input, i)) continue;
      const Array above = moved(i, kStep);
      const Array below = moved(i, -kStep);
      for (int64_t j = 0; j < dy.size(); ++j) {
        rest[i] += dy[j] * (above[j] - below[j]) / (2 * kStep);
      }
    }
    return rest;
  }

  const Entry& entry_;
  std::mt19937 random_{1};
  GraphBuilder builder_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  Call call_;
};

absl::Status ForEachTrial(const Entry& entry,
                          absl::FunctionRef<bool(const Case&)> wanted,
                          absl::FunctionRef<absl::Status(Trial&)> check) {
  for (size_t i = 0; i < entry.cases.size(); ++i) {
    if (!wanted(entry.cases[i])) continue;
    for (const DType dtype : entry.dtypes) {
      Trial trial(entry, entry.cases[i], dtype);
      SW_RETURN_IF_ERROR(
          WithContext(trial.status().ok() ? check(trial) : trial.status(),
                      absl::StrCat("case ", i, ", ", trial.Describe())));
    }
  }
  return absl::OkStatus();
}

auto OfSize(Sizes sizes) {
  return [=](const Case& test) { return sizes == Sizes::kAll || !test.large; };
}

// `into` is the term that takes the result, or -1 for none.
absl::Status CheckOneSum(const Backend& backend, const TensorType& type,
                         int terms, int into) {
  std::mt19937 random(1);
  GuardedMemory memory(backend, /*misaligned=*/true);
  Array expected = Zeros(type);
  for (int term = 0; term < terms; ++term) {
    const Array array = Generate({.shape = type.shape}, type.dtype, random);
    memory.AddInput(array);
    for (int64_t i = 0; i < array.size(); ++i) {
      expected[i] = static_cast<float>(expected[i] + array[i]);
    }
  }
  const int to = into >= 0 ? into : memory.AddOutput(type);
  memory.AllowWrites(to);
  SW_RETURN_IF_ERROR(memory.Run([&] {
    std::vector<const void*> from(terms);
    for (int term = 0; term < terms; ++term) from[term] = memory.address(term);
    return backend.kernels->Sum(*backend.stream, type.dtype, memory.address(to),
                                from, type.elements());
  }));
  return Compare(memory.Read(to, type), Rounded(expected), {});
}

}  // namespace

absl::Status CheckForward(const Backend& backend, const Entry& entry,
                          Sizes sizes) {
  if (!HasKernel(backend, entry)) return absl::OkStatus();
  return ForEachTrial(entry, OfSize(sizes), [&](Trial& trial) {
    return trial.CheckForward(backend);
  });
}

absl::Status CheckGradient(const Backend& backend, const Entry& entry) {
  if (!entry.differentiable || (!entry.build && !FindOp(entry.name)->gradient))
    return absl::OkStatus();
  Entry floats = entry;
  std::erase(floats.dtypes, DType::kI32);
  return ForEachTrial(
      floats, [](const Case& test) { return test.smooth && !test.large; },
      [&](Trial& trial) { return trial.CheckGradient(backend); });
}

absl::Status CheckAgreement(const Backend& backend, const Backend& other,
                            const Entry& entry, Sizes sizes) {
  if (!HasKernel(backend, entry)) return absl::OkStatus();
  return ForEachTrial(entry, OfSize(sizes), [&](Trial& trial) {
    return trial.CheckAgreement(backend, other);
  });
}

absl::Status CheckSum(const Backend& backend, Sizes sizes) {
  const int64_t count = sizes == Sizes::kAll ? 20011 : 301;
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
    for (const auto& [terms, into] :
         {std::pair{1, -1}, {1, 0}, {2, 0}, {4, -1}, {4, 2}, {19, 18}}) {
      SW_RETURN_IF_ERROR(
          WithContext(CheckOneSum(backend, {dtype, {count}}, terms, into),
                      absl::StrCat("the sum of ", terms, " into ", into)));
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwright::conformance
