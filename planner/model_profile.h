#ifndef SHARDWRIGHT_PLANNER_MODEL_PROFILE_H_
#define SHARDWRIGHT_PLANNER_MODEL_PROFILE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/passes/pass.h"

namespace shardwright {

// How one micro-step of a model uses its weights, and what its blocks save for
// the backward pass. Plans are estimated from it.
struct ModelProfile {
  struct Weight {
    std::string name;
    std::string block;
    Shape shape;
    int64_t gathered_bytes = 0;  // Whole, in the type that it is read in.
    int64_t gradient_bytes = 0;  // Whole; 0 if it does not train.
    // How often a micro-step gathers it, if it is released whenever another
    // block runs.
    int forward_gathers = 0;
    int backward_gathers = 0;
    bool read_in_backward = false;
    // Whether any op reads it in 16 bits, and whether any does in fp32.
    bool read_narrow = false;
    bool read_wide = false;
    bool read_in_fp8 = false;  // Whether its 16 bits go on to fp8 matmuls.
    // Empty, or its form of NF4. Then gathered_bytes are those of its words.
    std::string storage;
    // With a split, the shape and the bytes are those of a rank's part.
    WeightSplit split;

    // Both passes count, since chunk_loss moves the output head into backward.
    int reads() const { return forward_gathers + backward_gathers; }
  };

  // The arrays are indexed by Recomputation.
  struct Block {
    std::string name;
    std::array<int64_t, 3> kept_bytes{};
    std::array<double, 3> recompute_seconds{};
  };

  // In the order of their first uses, with the unused last.
  std::vector<Weight> weights;
  std::vector<Block> blocks;  // In forward order.
  // The activations of the block that runs last. They are in no block's
  // kept_bytes, as the backward pass needs them at once.
  int64_t last_block_bytes = 0;
  // How many slices of the sequence a plan that slices takes.
  int slices = 1;
  double forward_seconds = 0;
  double backward_seconds = 0;

  int64_t Total(int64_t Weight::* bytes) const;
  // At least 1, to divide by.
  int64_t block_count() const {
    return std::max<int64_t>(std::ssize(blocks), 1);
  }
};

// `graph` is differentiated, and not yet unrolled.
ModelProfile ProfileModel(const Graph& graph, const PassContext& context);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_MODEL_PROFILE_H_
