// Opens libshardwright_arrow.so at first use. With Arrow's libraries it is over
// 50 MB, which a run on text or JSON has no need to load or to have.

#ifndef SHARDWRIGHT_DATA_FILES_ARROW_MODULE_H_
#define SHARDWRIGHT_DATA_FILES_ARROW_MODULE_H_

#include "absl/status/statusor.h"
#include "shardwright/data/files/arrow/interface.h"

namespace shardwright::data {

struct ArrowModule {
  // The module stays open for as long as the process lives.
  static absl::StatusOr<ArrowModule> Get();

  decltype(&SwScanParquet) scan_parquet = nullptr;
  decltype(&SwScanArrow) scan_arrow = nullptr;
  decltype(&SwSplitCsvRow) split_csv_row = nullptr;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_ARROW_MODULE_H_
