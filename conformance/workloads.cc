#include "shardwright/conformance/workloads.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <set>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/rounding.h"

namespace shardwright::conformance {
namespace {

using enum DType;
using Workloads = std::vector<Workload>;

// There are enough rows that a sum over them is small beside them.
TensorType Matrix(DType dtype, int64_t elements, int64_t width) {
  return {dtype, {RoundUp(CeilDiv(elements, width), 64), width}};
}

// The first `count` of the numbers below `limit`, in a random order.
std::vector<int32_t> Shuffled(int64_t count, int64_t limit) {
  std::vector<int32_t> ids(limit);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::shuffle(ids, std::mt19937(1));
  ids.resize(count);
  return ids;
}

// Ids with the frequencies of words, by Zipf's law.
std::vector<int32_t> Words(int64_t count, int64_t limit) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> unit;
  std::vector<int32_t> ids(count);
  for (int32_t& id : ids)
    id = static_cast<int32_t>(std::pow(limit, unit(random))) - 1;
  return ids;
}

// A value for each attribute that the op requires. All must be floats.
Attributes SomeConstants(const OpDef& op) {
  Attributes attributes;
  for (const AttributeSpec& spec : op.attributes) {
    if (spec.required) attributes.Set(spec.name, 0.5);
  }
  return attributes;
}

void AddElementwise(int64_t elements, Workloads& all) {
  const TensorType x = Matrix(kBF16, elements, 768);
  const TensorType wide{kF32, x.shape};
  const TensorType row{kBF16, {768}};
  for (const OpDef& op : AllOps()) {
    if (!op.elementwise || op.declares_type) continue;
    all.push_back({op.name, Types(op.arity, x), SomeConstants(op)});
  }
  const auto chain = [&](const char* remark, const Types& inputs,
                         const char* steps, const Shape& results) {
    return Workload{.op = "chain",
                    .inputs = inputs,
                    .attributes = {{"steps", std::string(steps)},
                                   {"repeats", Shape(inputs.size(), 1)},
                                   {"results", results}},
                    .declared = Types(results.size(), x),
                    .remark = remark};
  };
  all.insert(
      all.end(),
      {{"add", {wide, wide}},
       {.op = "add", .inputs = {x, row}, .remark = "of a row"},
       {"cast", {x}, {}, {wide}},
       {"cast", {wide}, {}, {x}},
       {"cast", {{kI32, x.shape}}, {}, {wide}},
       {.op = "cast_into", .inputs = {x, wide}, .unneeded_bytes = x.bytes()},
       {"dropout",
        {x, {kI32, {4}}},
        {{"rate", 0.1}, {"stream", int64_t{0}}, {"samples", int64_t{1}}}},
       chain("SwiGLU", {x, x}, "silu bf16 0; mul bf16 2 1", {3}),
       chain("SwiGLU's gradient", {x, x, x},
             "silu bf16 1; mul bf16 0 2; mul bf16 0 3; silu_grad bf16 4 1",
             {6, 5}),
       chain("bias and residual", {x, row, x}, "add bf16 0 1; add bf16 3 2",
             {4})});
}

void AddNorms(const TensorType& x, bool center, Workloads& all) {
  const TensorType weight{x.dtype, {x.dim(1)}};
  const TensorType statistics{kF32, {x.dim(0), 2}};
  const Attributes forward = {
      {"epsilon", 1e-5}, {"center", center}, {"bias", center}};
  Types operands = {x, weight};
  if (center) operands.push_back(weight);
  all.push_back({"norm", operands, forward});
  operands.insert(operands.begin(), x);
  all.insert(
      all.end(),
      {{"add_norm", operands, forward},
       {"norm_grad", {x, x, statistics, weight}, {{"center", center}}},
       {"norm_grad_plus", {x, x, x, statistics, weight}, {{"center", center}}},
       {"norm_weight_grad", {x, x, statistics}},
       {"norm_grad_sums",
        {x, x, x, statistics, weight},
        {{"center", center},
         {"addend", true},
         {"sum_dy", center},
         {"sum_dx", center}}}});
}

void AddSums(int64_t elements, Workloads& all) {
  for (const int64_t width : {768, 4096}) {
    const TensorType x = Matrix(kBF16, elements, width);
    for (const char* op : {"sum", "max"}) {
      all.insert(all.end(),
                 {{op, {x}, {{"axis", int64_t{0}}}, {}, {}, 0, "of columns"},
                  {op, {x}, {{"axis", int64_t{1}}}, {}, {}, 0, "of rows"}});
    }
  }
  const TensorType hidden = Matrix(kBF16, elements, 3072);
  all.insert(all.end(), {{"gelu_grad_sum", {hidden, hidden}, {{"tanh", true}}},
                         {"sum_squares", {{kF32}, {kF32, {elements}}}}});
}

void AddLosses(int64_t elements, Workloads& all) {
  struct Head {
    DType dtype;
    int64_t width;
    int64_t classes;
  };
  // GPT-2's with its padding, Llama 3's, Qwen's and SmolLM2's.
  for (const auto [dtype, width, classes] :
       {Head{kBF16, 50304, 50257}, Head{kBF16, 128256, 128256},
        Head{kBF16, 151936, 151936}, Head{kF32, 49152, 49152}}) {
    const int64_t rows = CeilDiv(elements, width);
    const TensorType logits{dtype, {rows, width}};
    const TensorType targets{kI32, {rows}};
    const TensorType each{kF32, {rows}};
    for (const auto& [op, inputs] :
         {std::pair("cross_entropy", Types{logits, targets}),
          {"cross_entropy_grad", {logits, targets, each, each}},
          {"cross_entropy_both", {logits, targets, each}}}) {
      all.push_back(
          {.op = op,
           .inputs = inputs,
           .attributes = {{"classes", classes}},
           .unneeded_bytes = rows * (width - classes) * SizeOf(dtype)});
    }
  }
  all.insert(all.end(),
             {{"softmax", {Matrix(kF32, elements, 128)}},
              {"softmax", {Matrix(kF32, elements, 4096)}},
              {"log_softmax", {{kF32, {CeilDiv(elements, 49152), 49152}}}}});
}

void AddEmbeddings(int64_t elements, int64_t width, Workloads& all) {
  const TensorType y = Matrix(kBF16, elements, width);
  const int64_t tokens = y.dim(0);
  const int64_t rows = tokens * 3 / 2;  // As in a micro-batch of GPT-2.
  const TensorType ids{kI32, {tokens}};
  const TensorType table{kF32, {rows, width}};
  all.push_back({.op = "embedding",
                 .inputs = {{kBF16, table.shape}, ids},
                 .integers = {{1, Shuffled(tokens, rows)}},
                 .unneeded_bytes = (rows - tokens) * width * SizeOf(kBF16)});
  for (const auto& [remark, values] :
       {std::pair("distinct ids", Shuffled(tokens, rows)),
        {"words", Words(tokens, rows)},
        {"one id", std::vector<int32_t>(tokens, 7)}}) {
    const Attributes attributes = {{"rows", rows}};
    const int64_t unnamed =
        rows - std::ssize(std::set(values.begin(), values.end()));
    all.insert(
        all.end(),
        {{"embedding_grad", {y, ids}, attributes, {}, {{1, values}}, 0, remark},
         {"embedding_grad_plus",
          {table, y, ids},
          attributes,
          {},
          {{2, values}},
          0,
          remark},
         {"embedding_grad_add",
          {table, y, ids},
          attributes,
          {},
          {{2, values}},
          2 * unnamed * width * SizeOf(kF32),
          remark}});
  }
}

void AddGates(int64_t elements, Workloads& all) {
  const TensorType y = Matrix(kBF16, elements, 4864);
  const TensorType both{kBF16, {y.dim(0), 2 * y.dim(1)}};
  const Attributes silu = {{"activation", std::string("silu")}};
  all.insert(all.end(),
             {{"gate", {both}, silu}, {"gate_grad", {both, y}, silu}});
}

void AddFp8Casts(int64_t elements, Workloads& all) {
  const TensorType x = Matrix(kBF16, elements, 1024);
  for (const fp8::Producer producer :
       {fp8::Producer::kNone, fp8::Producer::kSwiglu,
        fp8::Producer::kSwigluGrad}) {
    const fp8::CastForm form{.format = producer == fp8::Producer::kSwigluGrad
                                           ? fp8::kGradientFormat
                                           : fp8::kForwardFormat,
                             .producer = producer,
                             .transposed = true};
    const Attributes scale = form.ScaleAttributes();
    const std::string& remark = scale.String("producer");
    Types inputs(fp8::OperandCount(producer), x);
    all.push_back({.op = "fp8_scale",
                   .inputs = inputs,
                   .attributes = scale,
                   .remark = remark});
    inputs.insert(inputs.end(), fp8::ValueCount(producer), TensorType{kF32});
    all.push_back({.op = "to_fp8",
                   .inputs = inputs,
                   .attributes = form.CastAttributes(),
                   .remark = remark});
  }
  all.push_back({"transpose_fp8", {{kE4M3, x.shape}}});
}

void AddRotations(int64_t elements, Workloads& all) {
  const int64_t tokens = CeilDiv(elements, 4096);
  const TensorType q{kBF16, {tokens, 32, 128}};
  const TensorType k{kBF16, {tokens, 8, 128}};
  const TensorType table{kF32, {tokens, 128}};
  const TensorType cache{kBF16, {1, 8, tokens, 128}};
  const TensorType places{kI32, {tokens}};
  all.insert(all.end(), {{"rotary_table",
                          {{kI32, {elements / 128}}},
                          {{"frequencies", std::vector<double>(64, 0.5)}}},
                         {"rope", {q, table}},
                         {.op = "rope",
                          .inputs = {q, {kF32, {tokens, 32}}},
                          .remark = "of a quarter"},
                         {"rope_pair", {q, k, table}},
                         {"joined_rope",
                          {{kBF16, {tokens, 48, 128}}, table},
                          {{"heads", int64_t{40}}}},
                         {.op = "cache_write",
                          .inputs = {cache, cache, k, k, places, places},
                          .integers = {{5, Shuffled(tokens, tokens)}},
                          .unneeded_bytes = 2 * cache.bytes()}});
}

void AddLayouts(int64_t elements, Workloads& all) {
  const TensorType x = Matrix(kBF16, elements, 768);
  const TensorType heads{kBF16, {x.dim(0), 12, 64}};
  const Attributes::Entry columns = {"axis", int64_t{1}};
  all.insert(
      all.end(),
      {{"fill", {}, {}, {x}},
       {"iota", {}, {columns}, {{kI32, x.shape}}},
       {"broadcast", {{kBF16, {768}}}, {}, {x}},
       {.op = "slice",
        .inputs = {x},
        .attributes = {columns,
                       {"start", int64_t{256}},
                       {"size", int64_t{512}}},
        .unneeded_bytes = x.bytes() / 3},
       {"concat", {x, x}, {columns}},
       {"transpose", {x}, {{"permutation", Shape{1, 0}}}},
       {"transpose", {heads}, {{"permutation", Shape{1, 0, 2}}}},
       {"widen_nf4", {{kI32, {nf4::Layout{x.elements()}.words()}}}, {}, {x}}});
}

// The convolution of a small Qwen3.5, and a token for each of two texts.
void AddRecurrences(int64_t elements, Workloads& all) {
  constexpr int64_t kChannels = 2048;
  const TensorType x{
      kBF16, {1, RoundUp(CeilDiv(elements, kChannels), 128), kChannels}};
  const TensorType weight{kBF16, {kChannels, 4}};
  const TensorType positions{kI32, {1, x.dim(1)}};
  const std::map<int, std::vector<int32_t>> late = {
      {2, std::vector<int32_t>(x.dim(1), 9)}};
  const Attributes::Entry packed = {"packed", true};
  const TensorType places{kI32, {2}};
  const TensorType latest{kBF16, {2, 4, kChannels}};
  const int64_t heads = CeilDiv(elements, int64_t{2} * 128 * 128);
  const TensorType head{kBF16, {2, heads, 128}};
  all.insert(
      all.end(),
      {{"causal_conv", {x, weight, positions}, {packed}, {}, late},
       {"causal_conv",
        {x, weight, positions},
        {packed, {"transposed", true}},
        {},
        late,
        0,
        "transposed"},
       {"causal_conv_weight_grad",
        {x, x, positions},
        {packed, {"taps", int64_t{4}}},
        {},
        late},
       {.op = "cached_conv",
        .inputs = {latest, {kBF16, {2, kChannels}}, weight, places, places},
        .integers = {{3, {0, 1}}, {4, {9, 9}}},
        .unneeded_bytes = latest.bytes() / 4},
       {.op = "cached_delta_rule",
        .inputs = {{kF32, {2, heads, 128, 128}},
                   head,
                   head,
                   head,
                   {kF32, {2, heads}},
                   {kBF16, {2, heads}},
                   places,
                   places},
        .integers = {{6, {0, 1}}, {7, {9, 9}}}}});
}

// The biases of 4 experts.
void AddExpertBiases(int64_t elements, Workloads& all) {
  const TensorType rows = Matrix(kBF16, elements, 2880);
  const TensorType offsets{kI32, {5}};
  const auto count = static_cast<int32_t>(rows.dim(0));
  const std::map<int, std::vector<int32_t>> ends = {
      {1, {0, count / 4, count / 3, count / 2, count}}};
  all.insert(
      all.end(),
      {{"add_grouped", {rows, offsets, {kBF16, {4, 2880}}}, {}, {}, ends},
       {"sum_grouped", {rows, offsets}, {}, {}, ends}});
}

// One token's product with a weight, as in generation.
void AddMatvec(int64_t elements, Workloads& all) {
  const TensorType weight = Matrix(kBF16, elements, 4096);
  all.push_back({"matvec",
                 {{kBF16, {1, 4096}}, weight},
                 {{"transpose_b", true}},
                 {{kBF16, {1, weight.dim(0)}}}});
}

// Each token chooses 8 of 128 experts.
void AddRouting(int64_t elements, Workloads& all) {
  const TensorType rows = Matrix(kBF16, elements, 2048);
  const TensorType tokens{kBF16, {rows.dim(0) / 8, 2048}};
  const TensorType slots{kI32, {tokens.dim(0), 8}};
  const TensorType weights{kF32, slots.shape};
  const std::map<int, std::vector<int32_t>> order = {
      {1, Shuffled(rows.dim(0), rows.dim(0))}};
  const TensorType scores = Matrix(kF32, elements / 8, 128);
  const TensorType ids{kI32, {scores.dim(0), 8}};
  std::vector<int32_t> experts = Shuffled(ids.elements(), ids.elements());
  for (int32_t& expert : experts) expert %= 128;
  const TensorType sequences{kF32, {scores.dim(0) / 64, 64, 128}};
  all.insert(
      all.end(),
      {{"dispatch", {tokens, slots, weights}, {}, {}, order},
       {"combine", {rows, slots, weights}, {}, {}, order},
       {"slot_dot", {tokens, slots, rows}, {}, {}, order},
       {"combine_grad", {rows, slots, weights, tokens}, {}, {}, order},
       {"slot_tokens", {slots}, {}, {}, {{0, order.at(1)}}},
       {"select_ids", {slots, {DType::kI32, {2}}}, {{"other", int64_t{-1}}}},
       {"top_k", {scores}, {{"k", int64_t{8}}}},
       {"spread",
        {{kF32, ids.shape}, ids},
        {{"size", int64_t{128}}},
        {},
        {{1, experts}}},
       {"sort_by_group", {ids}, {{"groups", int64_t{128}}}, {}, {{0, experts}}},
       {"sequence_mean",
        {sequences, {kI32, {sequences.dim(0), 64}}},
        {},
        {},
        {{1, std::vector<int32_t>(scores.dim(0), 1)}}}});
}

void AddUpdates(int64_t elements, Workloads& all) {
  const TensorType state{kF32, {elements}};
  const TensorType copy{kBF16, {elements}};
  const TensorType scalar{kF32};
  all.insert(all.end(), {{"accumulate", {state, copy}},
                         {.op = "assign_if",
                          .inputs = {state, state, scalar},
                          .unneeded_bytes = state.bytes()}});
  const TensorType key{kI32, {rounding::kKeyWords}};
  all.push_back({.op = "round_into",
                 .inputs = {copy, state, key},
                 .attributes = {{rounding::kStreams, Shape{1}}},
                 .unneeded_bytes = copy.bytes()});
  struct Rule {
    const char* op;
    int states;
    int scalars;
  };
  for (const auto [op, states, scalars] :
       {Rule{"sgd", 1, 3}, Rule{"sgd_momentum", 2, 3}, Rule{"adagrad", 2, 3},
        Rule{"lion", 2, 3}, Rule{"adam", 3, 4}, Rule{"adamw", 3, 4}}) {
    Workload update{.op = op,
                    .inputs = Types(states, state),
                    .attributes = SomeConstants(*FindOp(op)),
                    .unneeded_bytes = copy.bytes()};
    update.inputs.insert(update.inputs.end(), {copy, state});
    update.inputs.insert(update.inputs.end(), scalars, scalar);
    update.attributes.Set("narrow_copy", true);
    Workload narrow{.op = op,
                    .inputs = Types(states, copy),
                    .attributes = update.attributes,
                    .remark = "of bf16 state"};
    narrow.attributes.Set("narrow_copy", false);
    narrow.attributes.Set(rounding::kStreams, Shape(states, 1));
    narrow.inputs.push_back(state);
    narrow.inputs.insert(narrow.inputs.end(), scalars, scalar);
    narrow.inputs.push_back(key);
    all.insert(all.end(), {std::move(update), std::move(narrow)});
  }
}

// The first elements of an operand. Floats are random, as zeros would let a GPU
// run at a higher clock, and positive, so that every op takes them.
std::vector<std::byte> FirstElements(const TensorType& type,
                                     const std::vector<int32_t>& integers) {
  constexpr int64_t kPeriod = 1009;
  if (!integers.empty()) {
    const std::span bytes = std::as_bytes(std::span(integers));
    return {bytes.begin(), bytes.end()};
  }
  const int64_t size = SizeOf(type.dtype);
  std::vector<std::byte> bytes(std::min(type.elements(), kPeriod) * size);
  if (!IsFloat(type.dtype)) return bytes;
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(0.25F, 1);
  for (size_t at = 0; at < bytes.size(); at += size) {
    const float value = uniform(random);
    const uint16_t narrow = Narrow(type.dtype, value);
    std::memcpy(&bytes[at],
                type.dtype == kF32 ? static_cast<const void*>(&value) : &narrow,
                size);
  }
  return bytes;
}

// Repeats `first` throughout the operand.
absl::Status Fill(Stream& stream, const Buffer& operand,
                  const std::vector<std::byte>& first) {
  auto* data = operand.As<std::byte>();
  const int64_t bytes = operand.type.bytes();
  SW_RETURN_IF_ERROR(stream.Copy(data, first.data(), std::ssize(first)));
  for (int64_t done = std::ssize(first); done < bytes; done *= 2) {
    SW_RETURN_IF_ERROR(
        stream.Copy(data + done, data, std::min(done, bytes - done)));
  }
  return stream.Synchronize();
}

}  // namespace

std::vector<Workload> MemoryBoundWorkloads(int64_t elements) {
  Workloads all;
  AddElementwise(elements, all);
  AddNorms(Matrix(kBF16, elements, 768), /*center=*/true, all);
  AddNorms(Matrix(kBF16, elements, 4096), /*center=*/false, all);
  AddNorms(Matrix(kBF16, elements, 128), /*center=*/false, all);
  AddNorms(Matrix(kF32, elements, 4096), /*center=*/false, all);
  AddSums(elements, all);
  AddLosses(elements, all);
  AddEmbeddings(elements, 768, all);
  AddEmbeddings(elements, 4096, all);
  AddGates(elements, all);
  AddFp8Casts(elements, all);
  AddRotations(elements, all);
  AddRecurrences(elements, all);
  AddExpertBiases(elements, all);
  AddLayouts(elements, all);
  AddMatvec(elements, all);
  AddRouting(elements, all);
  AddUpdates(elements, all);
  return all;
}

absl::StatusOr<PlacedWorkload> Place(const Workload& workload,
                                     const Target& target, Device& device,
                                     Stream& stream) {
  const OpDef* op = FindOp(workload.op);
  if (op == nullptr) return Internal("there is no op ", workload.op);
  PlacedWorkload placed{
      .signature = {workload.inputs, workload.declared, workload.attributes},
      .least_bytes = -workload.unneeded_bytes};
  const Signature& s = placed.signature;
  SW_RETURN_IF_ERROR(WithContext(InferTypes(*op, placed.signature), op->name));

  const int64_t workspace = op->workspace ? op->workspace(s, target) : 0;
  int64_t bytes = RoundUp(workspace, kAllocationAlignment);
  const TensorType* largest = &s.outputs[0];
  for (const Types* types : {&s.outputs, &s.inputs}) {
    for (const TensorType& type : *types) {
      placed.least_bytes += type.bytes();
      bytes += RoundUp(type.bytes(), kAllocationAlignment);
      if (type.elements() >= largest->elements()) largest = &type;
    }
  }
  placed.title =
      absl::StrCat(op->name, " ", ToString(*largest),
                   workload.remark.empty() ? "" : ", ", workload.remark);
  SW_ASSIGN_OR_RETURN(placed.allocation,
                      device.Allocate(bytes, MemoryKind::kDevice));
  placed.memory = {placed.allocation.get(), static_cast<size_t>(bytes)};

  KernelCall& call = placed.call;
  call = {.op = op->name,
          .attributes = s.attributes,
          .workspace = placed.memory.first(workspace),
          .stream = &stream};
  std::byte* next = &placed.memory[RoundUp(workspace, kAllocationAlignment)];
  const auto take = [&](const TensorType& type) {
    const int64_t size = RoundUp(type.bytes(), kAllocationAlignment);
    return Buffer{type, std::exchange(next, next + size)};
  };
  auto integers = workload.integers;
  for (int i = 0; i < std::ssize(s.inputs); ++i) {
    call.inputs.push_back(take(s.inputs[i]));
    SW_RETURN_IF_ERROR(
        Fill(stream, call.inputs[i], FirstElements(s.inputs[i], integers[i])));
  }
  const bool overwrites =
      AliasingOf(*op, s.attributes) == Aliasing::kOverwrites;
  for (size_t i = 0; i < s.outputs.size(); ++i)
    call.outputs.push_back(overwrites ? call.inputs[i] : take(s.outputs[i]));
  return placed;
}

}  // namespace shardwright::conformance
