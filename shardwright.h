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
#include "shardwright/ir/linear_attention.h"
#include "shardwright/models/gpt2/gpt2.h"
#include "shardwright/models/llama/llama.h"
#include "shardwright/nn/attention.h"
#include "shardwright/nn/decoder.h"
#include "shardwright/nn/decoder_layer.h"
#include "shardwright/nn/delta_net.h"
#include "shardwright/nn/experts.h"
#include "shardwright/nn/gated_mlp.h"
#include "shardwright/nn/language_model.h"
#include "shardwright/nn/layers.h"
#include "shardwright/nn/lora.h"
#include "shardwright/nn/model.h"
#include "shardwright/nn/objectives.h"
#include "shardwright/nn/pairs.h"
#include "shardwright/nn/preferences.h"

// Training it.
#include "shardwright/app/config/load/engine_options.h"
#include "shardwright/engine/checkpoint/checkpoint.h"
#include "shardwright/engine/checkpoint/saver.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/engine/engine.h"
#include "shardwright/engine/join.h"

// Generating text.
#include "shardwright/app/generate/generator.h"
#include "shardwright/app/trainer/text_model.h"

// Adding an op, an optimizer or a pass.
#include "shardwright/engine/custom_op.h"
#include "shardwright/nn/custom_optimizer.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/passes/rewriter.h"

// The `shardwright` command, with a model family of one's own.
#include "shardwright/app/cli/main.h"
#include "shardwright/models/family/family.h"
#include "shardwright/models/family/rotary_fields.h"
#include "shardwright/models/llama/fields.h"
#include "shardwright/models/registry.h"
// IWYU pragma: end_exports

#endif  // SHARDWRIGHT_SHARDWRIGHT_H_
