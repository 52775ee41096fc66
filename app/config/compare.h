// Comparing the settings of two ranks, or of two runs, as each key's row asks.

#ifndef SHARDWRIGHT_APP_CONFIG_COMPARE_H_
#define SHARDWRIGHT_APP_CONFIG_COMPARE_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/key.h"

namespace shardwright::config {

// Facts are values as text, by name. A name is that of a key, or extends it, as
// "data.train.checksum" does, and the fact then follows that key's row.
using Facts = std::map<std::string, std::string>;

// Returns the facts on which all ranks must agree.
Facts FactsForRanks(Facts facts);

// Returns the facts that a checkpoint records, for a resumed run to compare.
Facts FactsForCheckpoint(Facts facts);

// Returns the facts that say which model and data a run has.
Facts FactsOfInputs(Facts facts);

// Returns "KEY was A and is B" for each fact that differs. A fact that only one
// side has is from another version, and is no difference.
std::vector<std::string> Changes(const Facts& saved, const Facts& now);
// Does the same for only the keys whose rows ask for `action`.
std::vector<std::string> Changes(const Facts& saved, const Facts& now,
                                 OnChange action);

// Returns the first key in which `wanted` differs from the resolved config of a
// finished run. An `auto` matches any value, and so does a kIgnore key.
std::optional<std::string> FirstDifference(const Config& wanted,
                                           const Config& resolved);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_COMPARE_H_
