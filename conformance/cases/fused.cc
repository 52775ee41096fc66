// Fused ops, and the fused forms of others. Each reference is the op's
// decomposition: the references of simple ops, one after another.

#include <algorithm>
#include <string>

#include "absl/strings/str_replace.h"
#include "shardwright/conformance/cases/families.h"
#include "shardwright/ir/chain.h"
#include "shardwright/ir/op.h"

namespace shardwright::conformance {
namespace {

Entry Simple(const Table& table, std::string_view name) {
  return *std::ranges::find(table, name, &Entry::name);
}

// The results of a simple op's reference, not yet rounded.
Arrays Run(std::string_view op, Arrays in, const Types& results,
           Attributes attributes = {}) {
  Call call{std::move(in), {}, std::move(attributes)};
  for (const TensorType& type : results) call.out.push_back(Zeros(type));
  std::ranges::find(OpTable(), op, &Entry::name)->reference(call);
  return call.out;
}

Array Plus(const Array& a, const Array& b) {
  return Run("add", {a, b}, {a.type})[0];
}

void ChainReference(Call& c) {
  const Chain chain = *Chain::FromAttributes(c.attributes);
  const Shape shape = c.out[0].type.shape;
  Arrays values;
  for (size_t i = 0; i < c.in.size(); ++i) {
    Array& spread = values.emplace_back(Zeros({c.in[i].type.dtype, shape}));
    for (int64_t j = 0; j < spread.size(); ++j) {
      spread[j] = c.in[i][j / chain.repeats[i] % c.in[i].size()];
    }
  }
  for (const Chain::Step& step : chain.steps) {
    Arrays in;
    for (const int value : step.operands) in.push_back(values[value]);
    Attributes constants;
    for (size_t i = 0; i < step.constants.size(); ++i) {
      constants.Set(FindOp(step.op)->attributes[i].name, step.constants[i]);
    }
    values.push_back(
        Rounded(Run(step.op, in, {{step.dtype, shape}}, constants)[0]));
  }
  for (size_t i = 0; i < c.out.size(); ++i) c.out[i] = values[chain.results[i]];
}

// In the steps, T stands for `dtype`.
Entry Chains(DType dtype) {
  const auto test = [&](const std::vector<Input>& inputs, const Shape& repeats,
                        std::string_view steps, const Shape& results) {
    return Case{.inputs = inputs,
                .attributes = {{"steps", absl::StrReplaceAll(
                                             steps, {{"T", Name(dtype)}})},
                               {"repeats", repeats},
                               {"results", results}},
                .result = Any(inputs[0].shape),
                .results = static_cast<int>(results.size())};
  };
  const auto swiglu_grad = [&](const Shape& shape) {
    return test({Any(shape), Any(shape), Any(shape)}, {1, 1, 1},
                "silu T 1; mul T 0 2; mul T 0 3; silu_grad T 4 1", {6, 5});
  };
  const auto broadcasts = [&](int64_t rows, int64_t width) {
    return test(
        {Any({3, rows, width}), Any({width}), Any({rows, 1}), F32(Any({}))},
        {1, 1, width, 1},
        "add T 0 1; mul T 4 2; cast f32 5; sub f32 6 3; cast T 7", {8});
  };
  const auto special = [&](const std::vector<double>& values) {
    return test({Given({4}, values), Any({4})}, {1, 1},
                "maximum T 0 1; is_finite T 2; relu T 0; minimum T 1 4",
                {5, 3});
  };
  const Input positive = Between(0.5, 2, {37});
  return {
      .name = "chain",
      .reference = ChainReference,
      .cases =
          {swiglu_grad({3, 7}), Large(swiglu_grad({67, 301})), broadcasts(2, 5),
           broadcasts(3, 16), broadcasts(1, 1), Large(broadcasts(7, 1301)),
           special({kNan, kInf, -kInf, 0}),
           test({positive, positive}, {1, 1},
                "exp T 0; log T 2; sqrt T 3; rsqrt T 4; div T 5 1; tanh T 6; "
                "affine T 7 -1.5 0.25; abs T 8; sigmoid T 9; gelu T 10; "
                "gelu_tanh T 11; greater T 0 1; equal T 0 0; abs_grad T 14 1; "
                "relu_grad T 12 0; gelu_grad T 16 1",
                {17, 15, 13, 5, 8}),
           test({positive}, {1}, "gelu_tanh_grad T 0 0", {1}),
           // The references of these ops have the same constants built in.
           test({positive, Any({37})}, {1, 1},
                "softplus T 1; softplus_grad T 0 1; clamp T 1 -1.3 2.1; "
                "clamp_grad T 0 1 -1.3 2.1; soft_cap T 1 2.5; "
                "soft_cap_grad T 0 1 2.5",
                {7, 6, 5, 4, 3, 2}),
           test({positive}, {1}, "sigmoid_grad T 0 0; tanh_grad T 0 0",
                {2, 1})},
      .dtypes = {dtype},
      .rounds_within = true};
}

// [m, k] by [k, n] for each n, with what `attributes` ask for.
Case Projections(int m, int k, const Shape& widths, bool transposed,
                 Attributes attributes) {
  attributes.Set("transpose_b", transposed);
  Case test{.inputs = {Any({m, k})}, .attributes = attributes, .large = m > 50};
  for (const int64_t n : widths) {
    test.inputs.push_back(Any(transposed ? Shape{n, k} : Shape{k, n}));
  }
  for (const int64_t n : widths) {
    if (attributes.Find("bias") != nullptr) test.inputs.push_back(Any({n}));
  }
  return test;
}

void MatmulFusedReference(Call& c) {
  const std::string& activation = c.attributes.String("activation");
  const size_t parts = activation.empty() ? c.out.size() : 1;
  for (size_t i = 0; i < parts; ++i) {
    Array& y = c.out[i];
    y = Run("matmul", {c.in[0], c.in[1 + i]}, {y.type}, c.attributes)[0];
    if (c.attributes.Bool("bias")) y = Plus(y, c.in[1 + parts + i]);
  }
  if (activation.empty()) return;
  c.out[1] = Run(activation, {Rounded(c.out[0])}, {c.out[0].type})[0];
}

// cuBLASLt may round a sum to 16 bits before it adds the bias.
Entry RoundingBeforeBias(Entry entry) {
  entry.rounded_on_gpu = [reference = entry.reference](Call& c) {
    if (!c.attributes.Bool("bias")) return;
    c.attributes.Set("bias", false);
    reference(c);
  };
  return entry;
}

Entry Fused(Entry entry) {
  entry.differentiable = false;
  return entry;
}

Entry MatmulFused() {
  const Attributes bias = {{"bias", true}};
  return {
      "matmul",
      MatmulFusedReference,
      {Projections(5, 3, {7}, true, bias), Projections(1, 3, {1}, false, bias),
       Projections(5, 8, {8, 3, 3}, true, {}),
       Projections(4, 3, {2, 5}, false, bias),
       Projections(67, 33, {200, 70, 70}, true, bias),
       Projections(51, 5, {1100}, false, bias)}};
}

Entry MatmulActivated() {
  const auto with = [](const char* activation, bool bias) {
    Attributes attributes = {{"activation", std::string(activation)}};
    if (bias) attributes.Set("bias", true);
    return attributes;
  };
  return {.name = "matmul",
          .reference = MatmulFusedReference,
          .cases = {Projections(5, 3, {7}, true, with("relu", false)),
                    Projections(5, 3, {7}, true, with("gelu_tanh", true)),
                    Projections(5, 8, {16}, false, with("gelu_tanh", true)),
                    Projections(5, 8, {16}, true, with("gelu_tanh", false)),
                    Projections(130, 9, {200}, true, with("gelu", true))},
          .rounds_within = true};
}

Entry MatmulPlus(const Table& table) {
  Entry entry{
      "matmul", [](Call& c) {
        Array& y = c.out[0];
        y = Plus(Run("matmul", {c.in[1], c.in[2]}, {y.type}, c.attributes)[0],
                 c.in[0]);
        if (c.attributes.Bool("bias")) y = Plus(y, c.in[3]);
      }};
  bool bias = false;
  for (Case test : Simple(table, "matmul").cases) {
    test.inputs.insert(test.inputs.begin(), test.result);
    test.attributes.Set("addend", true);
    bias = !bias;
    if (bias && test.result.shape.size() == 2 && !test.result.dtype) {
      test.inputs.push_back(Any({test.result.shape[1]}));
      test.attributes.Set("bias", true);
    }
    entry.cases.push_back(std::move(test));
  }
  return entry;
}

// The form `name` of an op, with an addend in front that is like its result.
Entry WithAddend(Entry entry, const std::string& name,
                 Input (*addend)(const Case&)) {
  for (Case& test : entry.cases)
    test.inputs.insert(test.inputs.begin(), addend(test));
  const auto behind = [](const Reference& simple, Call& c) {
    const Array first = c.in[0];
    c.in.erase(c.in.begin());
    simple(c);
    c.in.insert(c.in.begin(), first);
  };
  entry.name = name;
  entry.reference = [behind, simple = entry.reference](Call& c) {
    behind(simple, c);
    c.out[0] = Plus(c.out[0], c.in[0]);
  };
  if (entry.prepare) entry.prepare = std::bind_front(behind, entry.prepare);
  return entry;
}

Entry BiasedNorm(const Table& table) {
  Entry entry = Simple(table, "norm");
  for (Case& test : entry.cases) {
    test.inputs.push_back(test.inputs[1]);
    test.attributes.Set("bias", true);
  }
  return entry;
}

Entry AddNorm(const Table& table) {
  Entry entry{.name = "add_norm", .reference = [](Call& c) {
                c.out[0] = Rounded(Plus(c.in[0], c.in[1]));
                Arrays in(c.in.begin() + 1, c.in.end());
                in[0] = c.out[0];
                const Arrays rest = Run(
                    "norm", in, {c.out[1].type, c.out[2].type}, c.attributes);
                c.out = {c.out[0], rest[0], rest[1]};
              }};
  for (const Entry& norm : {Simple(table, "norm"), BiasedNorm(table)}) {
    for (Case test : norm.cases) {
      test.inputs.insert(test.inputs.begin(), test.inputs[0]);
      entry.cases.push_back(std::move(test));
    }
  }
  return entry;
}

// The sum of a tensor's rows.
Array RowSum(Array x) {
  const int64_t width = x.dim(-1);
  x.type.shape = {x.size() / width, width};
  return Run("sum", {x}, {{DType::kF32, {width}}}, {Int("axis", 0)})[0];
}

// `plus` is the entry of norm_grad_plus. Its cases take turns at the sums.
Entry NormGradSums(Entry plus, bool addend) {
  Entry entry{.name = "norm_grad_sums",
              .cases = std::move(plus.cases),
              .rounds_within = true};
  int turn = addend ? 1 : 0;
  for (Case& test : entry.cases) {
    if (!addend) test.inputs.erase(test.inputs.begin());
    test.attributes.Set("addend", addend);
    test.attributes.Set("sum_dy", turn % 2 == 1);
    test.attributes.Set("sum_dx", turn % 3 != 0);
    ++turn;
  }
  entry.prepare = [addend, prepare = std::move(plus.prepare)](Call& c) {
    if (!addend) c.in.insert(c.in.begin(), Array());
    prepare(c);
    if (!addend) c.in.erase(c.in.begin());
  };
  entry.reference = [addend](Call& c) {
    const Arrays operands(c.in.end() - 4, c.in.end() - 1);
    c.out = {Run(addend ? "norm_grad_plus" : "norm_grad", c.in, {c.out[0].type},
                 c.attributes)[0],
             Run("norm_weight_grad", operands, {c.out[1].type})[0]};
    if (c.attributes.Bool("sum_dy")) c.out.push_back(RowSum(operands[0]));
    if (c.attributes.Bool("sum_dx")) c.out.push_back(RowSum(Rounded(c.out[0])));
  };
  return entry;
}

Entry GeluGradSum() {
  Entry entry{
      .name = "gelu_grad_sum",
      .reference =
          [](Call& c) {
            const Array dx =
                Run(c.attributes.Bool("tanh") ? "gelu_tanh_grad" : "gelu_grad",
                    c.in, {c.out[0].type})[0];
            c.out = {dx, RowSum(Rounded(dx))};
          },
      .rounds_within = true};
  for (const bool tanh : {false, true}) {
    const auto test = [=](const Shape& shape) {
      return Case{{Any(shape), Between(-4, 4, shape)}, {{"tanh", tanh}}};
    };
    entry.cases.insert(entry.cases.end(), {test({2, 3, 7}), test({5, 16}),
                                           Large(test({131, 136}))});
  }
  return entry;
}

Entry RopePair(const Table& table) {
  Entry entry{"rope_pair",
              [](Call& c) {
                for (const int i : {0, 1}) {
                  c.out[i] = Run("rope", {c.in[i], c.in[2]}, {c.out[i].type},
                                 c.attributes)[0];
                }
              },
              Simple(table, "rope").cases};
  for (Case& test : entry.cases) {
    Input k = test.inputs[0];
    k.shape[2] = 2;
    test.inputs.insert(test.inputs.begin() + 1, k);
  }
  return entry;
}

// Gives the cases of a cross-entropy op three columns of padding.
Entry Padded(Entry entry) {
  std::erase_if(entry.cases, [](const Case& test) { return !test.smooth; });
  for (Case& test : entry.cases) {
    test.attributes.Set("classes", test.inputs[0].shape.back());
    test.inputs[0].shape.back() += 3;
  }
  const auto unpadded = [](const Reference& simple, Call& c) {
    const Array logits = c.in[0];
    const int64_t classes = c.attributes.Int("classes");
    TensorType type = logits.type;
    type.shape.back() = classes;
    const bool is_gradient = !c.out.empty() && c.out[0].type == logits.type;
    c.in[0] = Run("slice", {logits}, {type},
                  {Int("axis", type.rank() - 1), Int("start", 0),
                   Int("size", classes)})[0];
    if (is_gradient) c.out[0] = Zeros(type);
    simple(c);
    c.in[0] = logits;
    if (!is_gradient) return;
    const Array dense = std::exchange(c.out[0], Zeros(logits.type));
    for (int64_t i = 0; i < dense.size(); ++i) {
      c.out[0][(i / classes * logits.dim(-1)) + (i % classes)] = dense[i];
    }
  };
  entry.reference = std::bind_front(unpadded, entry.reference);
  if (entry.prepare) entry.prepare = std::bind_front(unpadded, entry.prepare);
  return entry;
}

Entry CrossEntropyBoth(const Table& table) {
  Entry entry{"cross_entropy_both",
              [](Call& c) {
                const Arrays forward = Run("cross_entropy", {c.in[0], c.in[1]},
                                           Types(2, c.out[1].type));
                c.out = {Run("cross_entropy_grad",
                             {c.in[0], c.in[1], forward[1], c.in[2]},
                             {c.out[0].type})[0],
                         forward[0]};
              },
              Simple(table, "cross_entropy_grad").cases};
  for (Case& test : entry.cases) test.inputs.pop_back();
  // With its padding, this row is longer than a block of a GPU can keep.
  entry.cases.push_back(Large({{Between(-5, 5, {1, 135'173}),
                                I32(Given({1}, {135'170})), F32(Any({1}))}}));
  return entry;
}

// Gives an optimizer's cases a 16-bit copy of the weight.
Entry Copying(Entry entry, int written) {
  bool half = false;
  for (Case& test : entry.cases) {
    half = !half;
    test.inputs.insert(test.inputs.begin() + written,
                       As(half ? DType::kF16 : DType::kBF16, test.inputs[0]));
    test.attributes.Set("narrow_copy", true);
  }
  entry.reference = [written, simple = entry.reference](Call& c) {
    Array copy = c.in[written];
    c.in.erase(c.in.begin() + written);
    c.out.pop_back();
    simple(c);
    if (c.in[written + 3][0] != 0) copy.values = c.out[0].values;
    c.out.push_back(copy);
  };
  return entry;
}

// Gives the causal cases of attention, or of its gradient, joined heads.
Entry Joined(Entry entry) {
  std::erase_if(entry.cases, [](const Case& test) {
    return !test.attributes.Bool("causal") || !test.smooth ||
           !test.inputs[2].values.empty() || test.inputs[0].shape[1] > 140 ||
           test.inputs[0].shape[3] > 20;
  });
  for (Case& test : entry.cases) {
    Shape shape = test.inputs[0].shape;
    test.attributes.Set("joined_heads", shape[2]);
    shape[2] += 2 * test.inputs[1].shape[2];
    std::fill_n(test.inputs.begin(), 3, Between(-1, 1, shape));
  }
  const auto apart = [](const Reference& simple, Call& c) {
    const Array all = c.in[0];
    const int64_t heads = c.attributes.Int("joined_heads");
    for (int64_t i = 0, start = 0; i < 3; start += c.in[i++].dim(2)) {
      TensorType type = all.type;
      type.shape[2] = i == 0 ? heads : (all.dim(2) - heads) / 2;
      c.in[i] = Run(
          "slice", {all}, {type},
          {Int("axis", 2), Int("start", start), Int("size", type.dim(2))})[0];
    }
    const bool is_gradient = c.out.size() == 1;
    if (is_gradient) {
      c.out = {Zeros(c.in[0].type), Zeros(c.in[1].type), Zeros(c.in[2].type)};
    }
    simple(c);
    if (is_gradient) c.out = Run("concat", c.out, {all.type}, {Int("axis", 2)});
    std::fill_n(c.in.begin(), 3, all);
  };
  entry.reference = std::bind_front(apart, entry.reference);
  entry.rounded_on_gpu = std::bind_front(apart, entry.rounded_on_gpu);
  entry.rounded_on_cpu = std::bind_front(apart, entry.rounded_on_cpu);
  if (entry.prepare) entry.prepare = std::bind_front(apart, entry.prepare);
  return entry;
}

// The cases, asking for a kernel that multiplies in 16 bits.
Entry OnTensorCores(const char* kernel, Entry entry) {
  for (Case& test : entry.cases)
    test.attributes.Set("kernel", std::string(kernel));
  entry.dtypes = {DType::kBF16, DType::kF16};
  return entry;
}

// Every kind of attention that cuDNN may take, in sizes that it may.
Entry ForCudnn(Entry entry) {
  std::erase_if(entry.cases, [](const Case& test) {
    const Shape& q = test.inputs[0].shape;
    const bool packed = test.attributes.Find("packed") != nullptr;
    return test.attributes.Find("dropout") != nullptr ||
           test.attributes.Find("softcap") != nullptr ||
           test.attributes.Find("sinks") != nullptr || !test.smooth ||
           !test.inputs[2].values.empty() || q[1] < 3 ||
           (q[1] > 70 && !packed) || q[3] > 20;
  });
  for (Case& test : entry.cases) {
    const bool packed = test.attributes.Find("packed") != nullptr;
    for (Input& input : test.inputs) {
      if (input.shape.size() == 4) input.shape[3] = packed ? 16 : 8;
    }
  }
  return OnTensorCores("cudnn", std::move(entry));
}

}  // namespace

void AddFusedCases(Table& table) {
  const auto like_first = [](const Case& test) {
    return Any(test.inputs[0].shape);
  };
  const auto like_table = [](const Case& test) {
    return F32(Any({test.attributes.Int("rows"), test.inputs[0].shape.back()}));
  };
  const Entry embedding_grad = Simple(table, "embedding_grad");
  const Entry norm_grad_plus =
      WithAddend(Simple(table, "norm_grad"), "norm_grad_plus", like_first);
  Table fused = {Chains(DType::kF32),
                 Chains(DType::kBF16),
                 Chains(DType::kF16),
                 Fused(RoundingBeforeBias(MatmulFused())),
                 Fused(MatmulActivated()),
                 Fused(RoundingBeforeBias(MatmulPlus(table))),
                 BiasedNorm(table),
                 AddNorm(table),
                 norm_grad_plus,
                 NormGradSums(norm_grad_plus, /*addend=*/false),
                 NormGradSums(norm_grad_plus, /*addend=*/true),
                 GeluGradSum(),
                 RopePair(table),
                 WithAddend(embedding_grad, "embedding_grad_plus", like_table),
                 WithAddend(embedding_grad, "embedding_grad_add", like_table),
                 CrossEntropyBoth(table),
                 Padded(CrossEntropyBoth(table)),
                 Padded(Simple(table, "cross_entropy")),
                 Padded(Simple(table, "cross_entropy_grad"))};
  for (const auto& [op, written] : {std::pair("sgd", 1),
                                    {"sgd_momentum", 2},
                                    {"adagrad", 2},
                                    {"lion", 2},
                                    {"adam", 3},
                                    {"adamw", 3}}) {
    fused.push_back(Copying(Simple(table, op), written));
  }
  for (const char* op : {"attention", "attention_grad"}) {
    const Entry simple = Simple(table, op);
    fused.insert(fused.end(), {Joined(simple), OnTensorCores("flash", simple),
                               OnTensorCores("flash", Joined(simple)),
                               ForCudnn(simple), Joined(ForCudnn(simple))});
  }
  table.insert(table.end(), fused.begin(), fused.end());
}

}  // namespace shardwright::conformance
