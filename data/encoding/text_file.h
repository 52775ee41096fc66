#ifndef SHARDWRIGHT_DATA_ENCODING_TEXT_FILE_H_
#define SHARDWRIGHT_DATA_ENCODING_TEXT_FILE_H_

#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/status.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/pipeline.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

// `ends_file` is true for the last piece of a file, which may be empty.
using TokenSink =
    std::function<absl::Status(std::span<const int32_t> ids, bool ends_file)>;

// Reads a file as one text, and has `pipeline` deliver its ids to `sink`, a
// piece at a time. Unless it `is_last`, the end token parts it from the next
// file. `data`, `encoding` and `sink` must outlive the pipeline.
absl::Status EncodeText(const DataFile& data, const Encoding& encoding,
                        bool is_last, const TokenSink& sink,
                        Pipeline& pipeline);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_TEXT_FILE_H_
