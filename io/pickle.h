// Python's pickles, read as plain data. A pickle is a program that imports
// names and calls them. Here an import gives only the name, and a call only a
// record of what it would call with which arguments.

#ifndef SHARDWRIGHT_IO_PICKLE_H_
#define SHARDWRIGHT_IO_PICKLE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/byte_reader.h"

namespace shardwright::io {

// Values may be shared, and may contain themselves.
struct PickleValue {
  enum class Kind : uint8_t {
    kNone,
    kInteger,     // `integer`, which is also how True and False come.
    kNumber,      // A float or a huge integer, whose bytes are in `text`.
    kText,        // A string or bytes.
    kSequence,    // A tuple or a list of `items`.
    kDict,        // It has `entries`.
    kGlobal,      // `text` is "module.name".
    kCall,        // Of the global in `text` on `items`. It may have `entries`.
    kPersistent,  // A reference to something outside, which `items` describe.
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string text;
  std::vector<const PickleValue*> items;
  std::vector<const PickleValue*> entries;  // Each key, and then its value.
};

struct Pickle {
  std::unique_ptr<std::deque<PickleValue>> values;
  const PickleValue* root = nullptr;
};

// Takes one pickle, of a protocol from 2 to 5, from `bytes`. It ends with the
// error of `check_global` for the first global that this refuses.
absl::StatusOr<Pickle> ReadPickle(
    ByteReader& bytes,
    const std::function<absl::Status(std::string_view)>& check_global);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_PICKLE_H_
