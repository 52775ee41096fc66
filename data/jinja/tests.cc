// Jinja's tests, as in `x is defined`.

#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/letter_case.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/printing.h"

namespace shardwright::jinja {
namespace {

// Makes a Function of `kTest(value)`.
template <auto kTest>
Value Predicate(Context& context, Value self, const Arguments& arguments) {
  BindNothing(context, arguments);
  return Value::Bool(kTest(self));
}

template <Kind kKind>
bool HasKind(Value value) {
  return value.is(kKind);
}

// Jinja asks only for a length and for subscripts, which a dict and Undefined
// have too.
bool IsSequence(Value value) {
  return value.is(Kind::kUndefined) || value.is(Kind::kString) ||
         (value.is_collection() && !value.is_view());
}

template <Operator kOperator>
Value ComparisonTest(Context& context, Value self, const Arguments& arguments) {
  const auto [other] =
      Bind(context, arguments, {kOperator == Operator::kIn ? "seq" : ""}, 1);
  return Value::Bool(Compare(context, kOperator, self, *other));
}

Value HasRemainder(Context& context, Value value, Value divisor,
                   int remainder) {
  return Value::Bool(
      Equal(context, Calculate(context, Operator::kModulo, value, divisor),
            Value::Int(remainder)));
}

template <int kRemainder>
Value ParityTest(Context& context, Value self) {
  return HasRemainder(context, self, Value::Int(2), kRemainder);
}

Value DivisibleByTest(Context& context, Value self,
                      const Arguments& arguments) {
  const auto [divisor] = Bind(context, arguments, {"num"}, 1);
  return HasRemainder(context, self, *divisor, 0);
}

template <auto kTest>
Value CaseTest(Context& context, Value self) {
  return Value::Bool(kTest(context, ToString(context, self)));
}

Value SameAsTest(Context& context, Value self, const Arguments& arguments) {
  const auto [other] = Bind(context, arguments, {"other"}, 1);
  if (self.kind != other->kind || !Equal(context, self, *other))
    return Value::Bool(false);
  // Whether other equal values are one object is an accident of CPython.
  if (!self.is(Kind::kNone) && !self.is(Kind::kBool) &&
      self.kind < Kind::kNamespace) {
    context.Unsupported("'sameas' on equal values of type ", TypeName(self));
  }
  return Value::Bool(true);
}

constexpr Builtin kTests[] = {
    {"defined",
     Predicate<[](Value value) { return !value.is(Kind::kUndefined); }>},
    {"undefined", Predicate<HasKind<Kind::kUndefined>>},
    {"none", Predicate<HasKind<Kind::kNone>>},
    {"boolean", Predicate<HasKind<Kind::kBool>>},
    {"integer", Predicate<HasKind<Kind::kInt>>},
    {"float", Predicate<HasKind<Kind::kFloat>>},
    {"string", Predicate<HasKind<Kind::kString>>},
    {"mapping", Predicate<HasKind<Kind::kDict>>},
    {"true", Predicate<[](Value value) {
       return value.is(Kind::kBool) && IsTrue(value);
     }>},
    {"false", Predicate<[](Value value) {
       return value.is(Kind::kBool) && !IsTrue(value);
     }>},
    {"number", Predicate<[](Value value) { return value.is_number(); }>},
    {"escaped", Predicate<[](Value value) { return value.markup; }>},
    {"callable", Predicate<[](Value value) {
       return value.is(Kind::kUndefined) || value.kind >= Kind::kLoop;
     }>},
    {"iterable", Predicate<IsIterable>},
    {"sequence", Predicate<IsSequence>},
    {"lower", Unary<CaseTest<IsLower>>},
    {"upper", Unary<CaseTest<IsUpper>>},
    {"even", Unary<ParityTest<0>>},
    {"odd", Unary<ParityTest<1>>},
    {"divisibleby", DivisibleByTest},
    {"sameas", SameAsTest},
    {"in", ComparisonTest<Operator::kIn>},
    {"==", ComparisonTest<Operator::kEqual>},
    {"eq", ComparisonTest<Operator::kEqual>},
    {"equalto", ComparisonTest<Operator::kEqual>},
    {"!=", ComparisonTest<Operator::kNotEqual>},
    {"ne", ComparisonTest<Operator::kNotEqual>},
    {"<", ComparisonTest<Operator::kLess>},
    {"lt", ComparisonTest<Operator::kLess>},
    {"lessthan", ComparisonTest<Operator::kLess>},
    {"<=", ComparisonTest<Operator::kLessEqual>},
    {"le", ComparisonTest<Operator::kLessEqual>},
    {">", ComparisonTest<Operator::kGreater>},
    {"gt", ComparisonTest<Operator::kGreater>},
    {"greaterthan", ComparisonTest<Operator::kGreater>},
    {">=", ComparisonTest<Operator::kGreaterEqual>},
    {"ge", ComparisonTest<Operator::kGreaterEqual>},
    {"filter"},
    {"test"},
};

}  // namespace

absl::Span<const Builtin> Tests() { return kTests; }

}  // namespace shardwright::jinja
