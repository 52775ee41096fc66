// The kinds of value that the keys of `data` have.

#ifndef SHARDWRIGHT_APP_CONFIG_DATA_VALUES_H_
#define SHARDWRIGHT_APP_CONFIG_DATA_VALUES_H_

#include <map>
#include <string>
#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {

// Paths, or maps of `files`, `weight` and `columns`. All have a weight, or none
// has.
Codec<std::vector<Config::DataSource>> DataSources();

// A map from our names of columns to the files' names.
Codec<std::map<std::string, std::string>> ColumnNames();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_DATA_VALUES_H_
