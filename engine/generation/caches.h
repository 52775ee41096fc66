#ifndef SHARDWRIGHT_ENGINE_GENERATION_CACHES_H_
#define SHARDWRIGHT_ENGINE_GENERATION_CACHES_H_

#include <cstdint>

#include "shardwright/passes/pass.h"

namespace shardwright::generate {

// The pass use_caches. It replaces each op that reads earlier tokens by its
// form for generation, with a cache of `rows` texts in the program's state.
//
// Attention keeps the keys and values of `context` tokens, and attentions that
// read the same keys and values share them. A recurrent op keeps only its
// state, which position 0 starts afresh.
Pass UseCaches(int64_t rows, int64_t context);

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_ENGINE_GENERATION_CACHES_H_
