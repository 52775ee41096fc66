// The passes that move tensors to the tiers that the decision table gives them.
// Each does nothing to a plan that keeps everything on the device.
//
// They put a copy just ahead of its reader or just after its writer, on the
// compute stream unless it involves the disk. OverlapCopies and then
// OpenWindows are what let copies run beside the computation.

#ifndef SHARDWRIGHT_PASSES_OFFLOAD_OFFLOAD_H_
#define SHARDWRIGHT_PASSES_OFFLOAD_OFFLOAD_H_

#include "shardwright/passes/pass.h"

namespace shardwright {

// Sends a block's saved activations to the host if the plan offloads them, and
// brings each back for its first reader. Those saved last, up to the copy
// window, stay on the device, because backward would need them before they had
// left.
Pass OffloadActivations();

// Gives each state tensor its tier, and fetches an offloaded weight for each
// gather, or else for each visit to its block.
Pass FetchWeights();

// Keeps an offloaded gradient in its tier between the ops that add to it. Those
// still run on the device, so the sum has the same bits. Its share of the norm
// is taken before it leaves for the last time.
Pass OffloadGradients();

// Runs the update of a parameter with offloaded tensors piece by piece, on the
// device or the host: fetch, compute, store.
Pass StreamUpdate();

// Moves the copies between host and device to streams of their own. Without
// this pass each copy blocks the computation.
Pass OverlapCopies();

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_OFFLOAD_OFFLOAD_H_
