#include <algorithm>
#include <exception>
#include <string>

#include "arrow/csv/options.h"
#include "arrow/csv/parser.h"
#include "arrow/memory_pool.h"
#include "shardwright/data/files/arrow/interface.h"

int64_t SwSplitCsvRow(const char* text, size_t size, SwCsvDialect dialect,
                      void* context,
                      void (*take_cell)(void*, const char*, size_t)) try {
  const arrow::csv::ParseOptions options{.delimiter = dialect.separator,
                                         .quoting = dialect.has_quotes,
                                         .newlines_in_values = true,
                                         .ignore_empty_lines = false};
  // The parser allocates as much as it is shown, so it is shown little at
  // first.
  for (size_t shown = 4096;; shown *= 4) {
    arrow::csv::BlockParser parser(arrow::system_memory_pool(), options,
                                   /*num_cols=*/-1, /*first_row=*/-1,
                                   /*max_num_rows=*/1);
    uint32_t used = 0;
    const arrow::Status parsed =
        parser.Parse({text, std::min(shown, size)}, &used);
    // Arrow's error for text with no whole row has no code of its own.
    if (!parsed.ok() &&
        parsed.message().find("Empty CSV") == std::string::npos) {
      return -1;
    }
    if (!parsed.ok()) used = 0;
    // A row that ends just at the edge may have been cut between CR and LF.
    if (shown < size && (used == 0 || used == shown)) continue;
    if (used == 0) return 0;
    const arrow::Status status = parser.VisitLastRow(
        [&](const uint8_t* cell, uint32_t cell_size, bool, bool) {
          take_cell(context, reinterpret_cast<const char*>(cell), cell_size);
          return arrow::Status::OK();
        });
    return status.ok() ? int64_t{used} : -1;
  }
} catch (const std::exception&) {
  return -1;
}
