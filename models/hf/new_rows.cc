#include "shardwright/models/hf/new_rows.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"

namespace shardwright::hf {
namespace {

class MeanRows {
 public:
  MeanRows(io::TensorSource weights, std::span<const io::TensorSpec> tables,
           int64_t begin, int64_t end)
      : weights_(std::move(weights)), begin_(begin), end_(end) {
    for (const io::TensorSpec& table : tables) {
      tables_[table.name].width = Elements(table.shape) / table.shape[0];
    }
  }

  absl::Status Read(std::string_view name, int64_t offset,
                    std::span<float> values) {
    const auto found = tables_.find(name);
    if (found == tables_.end()) return weights_(name, offset, values);
    Table& table = found->second;
    const int64_t size = std::ssize(values);
    const int64_t first =
        std::clamp<int64_t>(begin_ * table.width - offset, 0, size);
    const int64_t last =
        std::clamp<int64_t>(end_ * table.width - offset, 0, size);
    if (first > 0)
      SW_RETURN_IF_ERROR(weights_(name, offset, values.first(first)));
    if (first < last) SW_RETURN_IF_ERROR(FindMean(name, table));
    for (int64_t i = first; i < last; ++i)
      values[i] = table.mean[(offset + i) % table.width];
    if (last == size) return absl::OkStatus();
    return weights_(name, offset + last, values.subspan(last));
  }

 private:
  struct Table {
    int64_t width = 0;
    std::vector<float> mean;  // Empty until it is found, and then constant.
  };

  absl::Status FindMean(std::string_view name, Table& table) {
    const std::scoped_lock lock(mutex_);
    if (!table.mean.empty()) return absl::OkStatus();
    const int64_t width = table.width;
    const int64_t step = std::max<int64_t>(io::kPieceElements / width, 1);
    std::vector<double> sums(width);
    std::vector<float> rows;
    for (int64_t row = 0; row < begin_; row += step) {
      rows.resize(std::min(step, begin_ - row) * width);
      SW_RETURN_IF_ERROR(weights_(name, row * width, rows));
      for (int64_t at = 0; at < std::ssize(rows); at += width) {
        for (int64_t i = 0; i < width; ++i) sums[i] += rows[at + i];
      }
    }
    for (const double sum : sums) {
      table.mean.push_back(
          static_cast<float>(sum / static_cast<double>(begin_)));
    }
    return absl::OkStatus();
  }

  io::TensorSource weights_;
  int64_t begin_;
  int64_t end_;
  std::map<std::string, Table, std::less<>> tables_;
  std::mutex mutex_;
};

}  // namespace

io::TensorSource WithMeanRows(io::TensorSource weights,
                              std::span<const io::TensorSpec> tables,
                              int64_t begin, int64_t end) {
  return std::bind_front(
      &MeanRows::Read,
      std::make_shared<MeanRows>(std::move(weights), tables, begin, end));
}

}  // namespace shardwright::hf
