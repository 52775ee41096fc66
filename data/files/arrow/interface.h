// What libshardwright_arrow.so exports. That module is the only code that links
// Apache Arrow. It calls back on the caller's thread, starts no thread, and
// lets no exception out.

#ifndef SHARDWRIGHT_DATA_FILES_ARROW_INTERFACE_H_
#define SHARDWRIGHT_DATA_FILES_ARROW_INTERFACE_H_

#include <cstddef>
#include <cstdint>

extern "C" {

enum class SwArrowResult : uint8_t {
  kDone,
  kStopped,  // A callback returned false.
  kDamaged,
  kUnsupported,
  kRowTooLong,   // Past kMaxRowBytes.
  kOutOfMemory,  // Past kMaxDecoderBytes.
};

// A file to read, and where its rows go. Each callback gets `context` first.
struct SwArrowScan {
  void* context;
  int64_t file_size;
  bool (*read)(void* context, int64_t offset, int64_t size, void* bytes);
  // Takes one row, as the JSON text of an object.
  bool (*take_row)(void* context, const char* json, size_t size);
  // Takes Arrow's reason for a result other than kDone.
  void (*take_reason)(void* context, const char* reason);
};

struct SwCsvDialect {
  char separator;
  bool has_quotes;
};

#pragma GCC visibility push(default)

SwArrowResult SwScanParquet(const SwArrowScan* scan);
// Reads Arrow's file form or its stream form.
SwArrowResult SwScanArrow(const SwArrowScan* scan);

// Gives `take_cell` each cell of the first row of `text`, and returns the bytes
// of that row with its line ending. Returns 0 if `text` has no whole row, and
// -1 if the row has too many cells for Arrow.
int64_t SwSplitCsvRow(const char* text, size_t size, SwCsvDialect dialect,
                      void* context,
                      void (*take_cell)(void* context, const char* cell,
                                        size_t size));

#pragma GCC visibility pop

}  // extern "C"

#endif  // SHARDWRIGHT_DATA_FILES_ARROW_INTERFACE_H_
