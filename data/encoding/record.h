#ifndef SHARDWRIGHT_DATA_ENCODING_RECORD_H_
#define SHARDWRIGHT_DATA_ENCODING_RECORD_H_

#include <cstdint>
#include <vector>

namespace shardwright::data {

inline constexpr int32_t kMasked = -100;

// The tokens of one row, as Hugging Face has them.
struct Record {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;  // Aligned with the ids, or kMasked.
  // For a row that came packed: where each of its later sequences starts. The
  // labels there are masked.
  std::vector<int64_t> breaks;
  // A preference pair has its chosen side and then its rejected one, which
  // starts here. It is 0 for any other row.
  int64_t rejected = 0;

  bool is_pair() const { return rejected > 0; }
  // Returns the two sides of a pair, and any other record by itself.
  std::vector<Record> Sides() const;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_RECORD_H_
