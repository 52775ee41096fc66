// Unicode's normalization form C, as `tokenizers` has it. All text is valid
// UTF-8.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_NFC_H_
#define SHARDWRIGHT_DATA_TOKENIZER_NFC_H_

#include <string>
#include <string_view>
#include <vector>

#include "shardwright/data/tokenizer/offsets.h"

namespace shardwright::text {

// Whether each character is its own normal form, and neither joins nor passes
// what comes before it. A text can be normalized in parts that begin with such
// characters.
bool IsNfcStable(std::string_view text);

// Returns `text` itself, or a view of `buffer`. Appends what it changes to
// `edits`, unless that is null.
std::string_view ToNfc(std::string_view text, std::string& buffer,
                       std::vector<Edit>* edits = nullptr);

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_NFC_H_
