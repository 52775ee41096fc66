// The public API, which docs/api.md describes. Include this header alone. What
// it does not include is internal, and is not installed.

#ifndef SHARDWRIGHT_SHARDWRIGHT_H_
#define SHARDWRIGHT_SHARDWRIGHT_H_

// IWYU pragma: begin_exports
#include "shardwright/base/status.h"
#include "shardwright/base/version.h"

// Writing a model.
#include "shardwright/ir/experts.h"
#include "shardwright/ir/functions.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/gpt2.h"
#include "shardwright/nn/language_model.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/llama.h"
#include "shardwright/nn/model.h"

// Training it.
#include "shardwright/train/checkpoint/checkpoint.h"
#include "shardwright/train/checkpoint/saver.h"
#include "shardwright/train/checkpoint/series.h"
#include "shardwright/train/config/engine_options.h"
#include "shardwright/train/engine/engine.h"
#include "shardwright/train/engine/join.h"

// Adding an op, an optimizer or a pass.
#include "shardwright/nn/custom_optimizer.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/train/engine/custom_op.h"

// The `shardwright` command, with a model family of one's own.
#include "shardwright/train/cli/main.h"
#include "shardwright/train/hf/model_family.h"
// IWYU pragma: end_exports

#endif  // SHARDWRIGHT_SHARDWRIGHT_H_
