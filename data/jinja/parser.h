// Parses the statements of a template.

#ifndef SHARDWRIGHT_DATA_JINJA_PARSER_H_
#define SHARDWRIGHT_DATA_JINJA_PARSER_H_

#include <string_view>

#include "shardwright/data/jinja/ast.h"

namespace shardwright::jinja {

// Builds the tree of `program`, with its names not yet resolved.
void ParseProgram(std::string_view source, Program& program);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_PARSER_H_
