// Gives each name its meaning, so that rendering looks up no variable by name.
//
// The rules are those of Jinja2's compiler. A scope is a loop body, a macro or
// a block other than `if`. It has its own variable for each name that it
// assigns, which starts as a copy of the enclosing scope's. A scope is analysed
// whole before those inside it, so they also see what it assigns after them.

#ifndef SHARDWRIGHT_DATA_JINJA_RESOLVER_H_
#define SHARDWRIGHT_DATA_JINJA_RESOLVER_H_

#include "shardwright/data/jinja/ast.h"

namespace shardwright::jinja {

void ResolveNames(Program& program);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_RESOLVER_H_
