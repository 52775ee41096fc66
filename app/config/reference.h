#ifndef SHARDWRIGHT_APP_CONFIG_REFERENCE_H_
#define SHARDWRIGHT_APP_CONFIG_REFERENCE_H_

#include <string>

namespace shardwright::config {

// Returns every key of the schema, with its default and its meaning.
std::string ReferenceAsText();
// Returns the same reference as the page docs/keys.md.
std::string ReferenceAsMarkdown();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_REFERENCE_H_
