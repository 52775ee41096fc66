// What the user should know of how their data was read.

#ifndef SHARDWRIGHT_APP_TRAINER_DATA_REPORT_H_
#define SHARDWRIGHT_APP_TRAINER_DATA_REPORT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/data/datasets.h"

namespace shardwright::trainer {

// Returns a sentence on which columns were read and which were not, or nothing
// if that is plain. The name `source` may be empty.
std::optional<std::string> DescribeColumns(const data::ColumnUsage& usage,
                                           std::string_view source);

// Returns a warning for each way in which rows may not teach what the user
// meant.
std::vector<std::string> RowWarnings(const data::ColumnUsage& usage);

// Returns lines for the log: the columns, and each source's part in a mixture.
std::vector<std::string> DescribeData(const data::Datasets& datasets);

// `samples` is what to call those of `datasets.train`.
std::vector<std::string> DataWarnings(const data::Datasets& datasets,
                                      std::string_view samples);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_DATA_REPORT_H_
