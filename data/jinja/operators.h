// Python's operators. An integer result that needs more than 64 bits is
// unsupported.

#ifndef SHARDWRIGHT_DATA_JINJA_OPERATORS_H_
#define SHARDWRIGHT_DATA_JINJA_OPERATORS_H_

#include <cstdint>

#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIn,
  kNotIn,
};

inline const char* Symbol(Operator op) {
  static constexpr const char* kSymbols[] = {"+",  "-",  "*",  "/",  "//",
                                             "%",  "**", "==", "!=", "<",
                                             "<=", ">",  ">=", "in", "not in"};
  return kSymbols[static_cast<int>(op)];
}

[[noreturn]] inline void FailOperands(Context& context, Operator op, Value left,
                                      Value right) {
  context.RequireDefined(left);
  context.RequireDefined(right);
  context.Fail("'", Symbol(op), "' does not apply to ", TypeName(left), " and ",
               TypeName(right));
}

// arithmetic.cc has the operators up to kPower.
Value Calculate(Context& context, Operator op, Value left, Value right);
Value Add(Context& context, Value left, Value right);
Value ApplySign(Context& context, Value value, bool negative);

// comparisons.cc has the rest.
bool Compare(Context& context, Operator op, Value left, Value right);
bool Equal(Context& context, Value left, Value right);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_OPERATORS_H_
