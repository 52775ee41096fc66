// Checking the quotes of a table before it is parsed. CSV parsers forgive a
// stray or missing quote, and then drop it or join many rows into one.

#ifndef SHARDWRIGHT_DATA_FILES_CSV_QUOTES_H_
#define SHARDWRIGHT_DATA_FILES_CSV_QUOTES_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

struct QuoteSurvey {
  // Names the first cell that opens with a quote and does not end with one.
  absl::Status fault;
  // Whether a cell before that could not have been written without quotes.
  bool has_escapes = false;
};

absl::StatusOr<QuoteSurvey> SurveyQuotes(const DataFile& data, char separator);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_CSV_QUOTES_H_
