// The gated delta rule, in the chunks of delta_chunks.h and token by token. A
// task has one key head of one row, with all the heads that share it.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/delta_chunks.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/recurrent_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/cpu/simd/stream_loops.h"

namespace shardwright::cpu {
namespace delta {
namespace {

// The state of one of a group's heads, out of a tile that stacks them.
Tile StateOf(Tile stack, int64_t member, int64_t rows) {
  return {stack.data + (member * rows * stack.columns), rows, stack.columns};
}

class Forward : Operands {
 public:
  explicit Forward(const KernelCall& call)
      : Operands(call), out_(call.outputs[0]) {}

  void Run(int64_t row, int64_t key_head, float* memory) const {
    Scratch scratch(memory, /*pairs=*/false);
    const Tile states =
        scratch.Zeros(layout.group * layout.size, layout.value_size);
    for (int64_t index = 0; index < layout.chunks; ++index) {
      Scratch inner = scratch;
      Keys keys(*this, ChunkAt(row, index), key_head, inner);
      keys.AddQueries(*this, inner);
      for (int64_t member = 0; member < layout.group; ++member) {
        Visit(keys, (key_head * layout.group) + member,
              StateOf(states, member, layout.size), inner);
      }
    }
  }

 private:
  void Visit(const Keys& keys, int64_t head, Tile state,
             Scratch scratch) const {
    const Gates gates(*this, keys.span, head, scratch);
    const Writes writes{scratch.Take(layout.chunk, layout.chunk),
                        scratch.Take(layout.chunk, layout.value_size)};
    SolveWrites(*this, keys, gates, state, writes, scratch);
    const Tile out = scratch.Multiply(keys.q, state, {.depth = state.rows}, {});
    RecurrentLoops::Get().scale_rows(out, gates.from_start.data(), out,
                                     /*accumulate=*/false);
    MultiplyTriangle(gates.Decayed(keys.qk, scratch), writes.values, out,
                     {.accumulate = true});
    out_.Store(keys.span, head, out);
    UpdateState(state, gates.whole, keys.k, gates.to_end, writes.values, state,
                scratch);
  }

  Heads out_;
};

// It walks the chunks forwards to save their states and writes, and then
// backwards with the gradient dS of the state after each chunk.
class Backward : Operands {
 public:
  explicit Backward(const KernelCall& call)
      : Operands(call),
        dout_(call.inputs[5]),
        dq_(call.outputs[0]),
        dk_(call.outputs[1]),
        dv_(call.outputs[2]),
        dlog_decay_(call.outputs[3]),
        dbeta_(call.outputs[4]) {}

  void Run(int64_t row, int64_t key_head, float* memory) const {
    Scratch scratch(memory, /*pairs=*/false);
    float* saved = memory + layout.working_floats();
    Save(row, key_head, saved, scratch);
    const Tile dstates =
        scratch.Zeros(layout.group * layout.size, layout.value_size);
    for (int64_t index = layout.chunks - 1; index >= 0; --index) {
      Scratch inner = scratch;
      Keys keys(*this, ChunkAt(row, index), key_head, inner);
      keys.AddQueries(*this, inner);
      const KeyTotals totals{inner.Zeros(layout.chunk, layout.size),
                             inner.Zeros(layout.chunk, layout.size),
                             inner.Zeros(layout.chunk, layout.chunk),
                             inner.Zeros(layout.chunk, layout.chunk)};
      for (int64_t member = 0; member < layout.group; ++member) {
        Visit(keys, (key_head * layout.group) + member,
              SavedAt(saved, index, member),
              StateOf(dstates, member, layout.size), totals, inner);
      }
      Finish(keys, totals, inner);
    }
  }

 private:
  struct Saved {
    Tile state;  // Before the chunk.
    Writes writes;
  };

  // The gradients of the tiles of Keys, summed over the group.
  struct KeyTotals {
    Tile dq, dk, dqk, dkk;
  };

  // The parts of the gates' gradients that have one number for each token.
  struct TokenSums {
    PerToken written;      // Of the gradient of log(to_end).
    PerToken query_reads;  // dO . Q S
    PerToken key_reads;    // X . K S
    PerToken values;       // X . V
    float carried = 0;     // The gradient of log(whole).
  };

  Saved SavedAt(float* saved, int64_t index, int64_t member) const {
    Scratch tiles(
        saved + (((index * layout.group) + member) * layout.saved_floats()),
        /*pairs=*/false);
    return {tiles.Take(layout.size, layout.value_size),
            {tiles.Take(layout.chunk, layout.chunk),
             tiles.Take(layout.chunk, layout.value_size)}};
  }

  void Save(int64_t row, int64_t key_head, float* saved,
            Scratch scratch) const {
    for (int64_t index = 0; index < layout.chunks; ++index) {
      Scratch shared = scratch;
      const Keys keys(*this, ChunkAt(row, index), key_head, shared);
      for (int64_t member = 0; member < layout.group; ++member) {
        Scratch own = shared;
        const Gates gates(*this, keys.span, (key_head * layout.group) + member,
                          own);
        const auto [state, writes] = SavedAt(saved, index, member);
        if (index == 0)
          std::fill_n(state.data, state.rows * state.columns, 0.0F);
        SolveWrites(*this, keys, gates, state, writes, own);
        if (index + 1 == layout.chunks) continue;
        UpdateState(state, gates.whole, keys.k, gates.to_end, writes.values,
                    SavedAt(saved, index + 1, member).state, own);
      }
    }
  }

  // X = T^T dU is the gradient of the matrix that T multiplies.
  void Visit(const Keys& keys, int64_t head, const Saved& saved, Tile dstate,
             const KeyTotals& totals, Scratch scratch) const {
    const RecurrentLoops& loops = RecurrentLoops::Get();
    const Gates gates(*this, keys.span, head, scratch);
    const Tile u = saved.writes.values;
    const Tile dout = dout_.Load(keys.span, head, layout.chunk, scratch);
    TokenSums sums;

    const Tile du =
        scratch.Multiply(keys.k, dstate, {.depth = layout.size}, {});
    loops.scale_rows(du, gates.to_end, du, /*accumulate=*/false);
    loops.dot_rows(du, u, sums.written.data());
    MultiplyTriangle(gates.Decayed(keys.qk, scratch), dout, du,
                     {.transpose_a = true, .accumulate = true});
    const Tile x = scratch.Take(layout.chunk, layout.value_size);
    MultiplyTriangle(saved.writes.inverse, du, x, {.transpose_a = true});

    const Tile values = v.Load(keys.span, head, layout.chunk, scratch);
    loops.dot_rows(x, values, sums.values.data());
    loops.scale_rows(x, gates.beta.data(), values, /*accumulate=*/false);
    dv_.Store(keys.span, head, values);

    // Each of these adds factors * left x state^T to a gradient.
    const Tile state_t = scratch.Transpose(saved.state);
    const Tile product = scratch.Take(layout.chunk, layout.size);
    const auto add_through_state = [&](Tile left, const float* factors,
                                       Tile total) {
      scratch.Multiply(left, state_t, product, {.depth = left.columns});
      loops.scale_rows(product, factors, total, /*accumulate=*/true);
    };
    add_through_state(dout, gates.from_start.data(), totals.dq);
    loops.dot_rows(product, keys.q, sums.query_reads.data());
    add_through_state(x, gates.erase.data(), totals.dk);
    loops.dot_rows(product, keys.k, sums.key_reads.data());
    TileLoops::Get().transpose(dstate, state_t);
    add_through_state(u, gates.to_end, totals.dk);
    sums.carried =
        gates.whole * RowLoops::Get().dot(saved.state.data, dstate.data,
                                          dstate.rows * dstate.columns);

    UpdateState(dstate, gates.whole, keys.q, gates.from_start.data(), dout,
                dstate, scratch);
    UpdateState(dstate, 1, keys.k, gates.erase.data(), x, dstate, scratch);

    const Tile u_t = scratch.Transpose(u);
    const Tile dqk = scratch.Multiply(dout, u_t, {.depth = u_t.rows}, {});
    const Tile xu = scratch.Multiply(x, u_t, {.depth = u_t.rows}, {});
    TileLoops::Get().scale(dqk, gates.decays);
    TileLoops::Get().scale(xu, gates.decays);
    ElementLoops::Get().accumulate(dqk.data, totals.dqk.data,
                                   dqk.rows * dqk.columns);
    FinishGates(keys, gates, sums, dqk, xu, totals.dkk);
  }

  // Writes the gates' gradients, and adds to dkk. `xu` is D * X U^T.
  //
  // Token t's decay is part of every path from before t to t or beyond. Summing
  // just those paths avoids differences of large sums, which would cancel.
  void FinishGates(const Keys& keys, const Gates& gates, const TokenSums& sums,
                   Tile dqk, Tile xu, Tile dkk) const {
    const Rows dbeta = dbeta_.RowsOf(keys.span, gates.head);
    PerToken dlog_decay = {};
    for (int64_t i = 0; i < keys.span.count; ++i) {
      float paths = (gates.from_start[i] * sums.query_reads[i]) +
                    (gates.erase[i] * sums.key_reads[i]);
      float error = sums.values[i] - (gates.from_start[i] * sums.key_reads[i]);
      for (int64_t j = 0; j < i; ++j) {
        const int64_t at = (i * dqk.columns) + j;
        const float overlap = xu.data[at] * keys.kk.data[at];
        dlog_decay[j] += paths;
        paths += (dqk.data[at] * keys.qk.data[at]) - (gates.beta[i] * overlap);
        error -= overlap;
        dkk.data[at] -= gates.beta[i] * xu.data[at];
      }
      dlog_decay[i] += paths;
      dbeta[i].Set(0, error);
    }
    const Rows to = dlog_decay_.RowsOf(keys.span, gates.head);
    float leaving = sums.carried;  // The paths that go on to the next chunk.
    for (int64_t t = 0; t < keys.span.count; ++t) {
      to[t].Set(0, dlog_decay[t] + leaving);
      leaving += sums.written[t];
    }
  }

  void Finish(const Keys& keys, const KeyTotals& totals,
              Scratch scratch) const {
    MultiplyTriangle(totals.dqk, keys.k, totals.dq, {.accumulate = true});
    MultiplyTriangle(totals.dqk, keys.q, totals.dk,
                     {.transpose_a = true, .accumulate = true});
    const Tile both = scratch.Transpose(totals.dkk);
    ElementLoops::Get().accumulate(totals.dkk.data, both.data,
                                   both.rows * both.columns);
    scratch.Multiply(both, keys.k, totals.dk,
                     {.depth = both.rows, .accumulate = true});
    dq_.Store(keys.span, keys.key_head, totals.dq);
    dk_.Store(keys.span, keys.key_head, totals.dk);
  }

  Heads dout_, dq_, dk_, dv_, dlog_decay_, dbeta_;
};

template <typename Pass>
absl::StatusOr<Work> BindChunked(const KernelCall& call) {
  const Operands operands(call);
  const int64_t share =
      operands.layout.thread_floats(call.op == "delta_rule_grad");
  SW_RETURN_IF_ERROR(CheckWorkspace(call, 4 * share * ThreadsOf(call)));
  auto* workspace = reinterpret_cast<float*>(call.workspace.data());
  const int64_t key_heads = operands.k.count();
  const int64_t tasks = operands.sequences.batch * key_heads;
  return [=, pass = Pass(call)](ThreadPool& pool) {
    pool.Run(tasks, [&](int64_t task, int thread) {
      pass.Run(task / key_heads, task % key_heads,
               workspace + (thread * share));
    });
    return absl::OkStatus();
  };
}

// For generation. A task has one head, whose tokens it takes in order.
class Recurrence {
 public:
  explicit Recurrence(const KernelCall& call)
      : tokens_(call),
        states_(RowsOf(call.inputs[0])),
        v_(RowsOf(call.inputs[1])),
        q_(RowsOf(call.inputs[2])),
        k_(RowsOf(call.inputs[3])),
        log_decay_(call.inputs[4].As<float>()),
        beta_(FloatsOf(call.inputs[5])),
        heads_(call.inputs[1].type.dim(-2)),
        group_(heads_ / call.inputs[2].type.dim(-2)) {}

  absl::Status operator()(ThreadPool& pool) const {
    pool.Run(heads_, [this](int64_t head, int /*thread*/) {
      for (int64_t token = 0; token < tokens_.count; ++token) Step(token, head);
    });
    return absl::OkStatus();
  }

 private:
  void Step(int64_t token, int64_t head) const {
    const int64_t row = tokens_.row_of[token];
    if (row < 0 || row >= tokens_.rows) return;
    const int64_t size = k_.stride;
    const int64_t own = (token * heads_) + head;
    const Rows state = states_.From(((row * heads_) + head) * size);
    const auto affine = ElementLoops::Get().affine;
    if (tokens_.position_of[token] > 0) {
      affine(state.first, std::exp(log_decay_[own]), 0, state.first,
             size * state.stride);
    } else {
      std::fill_n(state.first.f32(), size * state.stride, 0.0F);
    }

    constexpr int64_t kColumns = 256;
    alignas(64) std::array<float, kColumns> sums;
    const Rows result{sums.data(), 0};
    const auto add_multiples = StreamLoops::Get().add_multiples;
    const Floats key = k_[own / group_];
    for (int64_t column = 0; column < v_.stride; column += kColumns) {
      const int64_t count = std::min(kColumns, v_.stride - column);
      const Rows part = state.From(0, column);
      const Floats value = v_[own] + column;
      affine(value, -1, 0, result.first, count);
      add_multiples({key, 0}, part, result, {1, count, size});
      affine(result.first, -beta_.Get(own), 0, result.first, count);
      add_multiples({key, 1}, result, part, {size, count, 1});
      sums.fill(0);
      add_multiples(q_.From(own / group_), part, result, {1, count, size});
      ElementLoops::Get().convert(result.first, value, count);
    }
  }

  CachedTokens tokens_;
  Rows states_, v_, q_, k_;
  const float* log_decay_;
  Floats beta_;
  int64_t heads_;
  int64_t group_;
};

}  // namespace
}  // namespace delta

void AddDeltaRuleKernels(Binders& binders) {
  binders["cached_delta_rule"] = [](const KernelCall& call) {
    return Work(delta::Recurrence(call));
  };
  binders["delta_rule"] = delta::BindChunked<delta::Forward>;
  binders["delta_rule_grad"] = delta::BindChunked<delta::Backward>;
}

}  // namespace shardwright::cpu
