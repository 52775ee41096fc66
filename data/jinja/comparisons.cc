#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>

#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/strings.h"

namespace shardwright::jinja {
namespace {

std::partial_ordering OrderNumbers(Context& context, Value left, Value right) {
  if (left.is_integer() && right.is_integer())
    return left.integer <=> right.integer;
  const std::partial_ordering order = left.number() <=> right.number();
  // Whether a NaN equals itself in a Python list depends on its address.
  if (order == std::partial_ordering::unordered)
    context.Unsupported("comparing NaN");
  if (std::is_neq(order) || left.is_integer() == right.is_integer())
    return order;
  // Python compares exactly, and the integer may have been rounded to the
  // float.
  const Value real = left.is_integer() ? right : left;
  const int64_t integer = left.is_integer() ? left.integer : right.integer;
  const std::strong_ordering exact =
      real.real >= 0x1p63 ? std::strong_ordering::less
                          : integer <=> static_cast<int64_t>(real.real);
  return left.is_integer() ? exact : 0 <=> exact;
}

// The number of leading items that two sequences share.
size_t CommonPrefix(Context& context, Value left, Value right) {
  const size_t size = std::min(left.size, right.size);
  size_t i = 0;
  while (i < size &&
         Equal(context, ItemAt(context, left, i), ItemAt(context, right, i)))
    ++i;
  return i;
}

std::partial_ordering Order(Context& context, Operator op, Value left,
                            Value right) {
  const Context::Level level(context);
  if (left.is_number() && right.is_number())
    return OrderNumbers(context, left, right);
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    // UTF-8 sorts as its code points do.
    context.Scan(std::min(left.size, right.size));
    return left.text() <=> right.text();
  }
  if (left.is_view() && right.is_view())
    context.Unsupported("comparing views of dicts");
  if (!left.is_list_or_tuple() || left.kind != right.kind)
    FailOperands(context, op, left, right);
  const size_t i = CommonPrefix(context, left, right);
  if (i == left.size || i == right.size) return left.size <=> right.size;
  return Order(context, op, ItemAt(context, left, i),
               ItemAt(context, right, i));
}

bool EqualDicts(Context& context, Value left, Value right) {
  for (size_t i = 0; i < left.size; ++i) {
    const std::optional<Value> other = Lookup(context, right, KeyAt(left, i));
    if (!other || !Equal(context, ValueAt(context, left, i), *other))
      return false;
  }
  return true;
}

bool Contains(Context& context, Value container, Value item) {
  if (container.is(Kind::kString)) {
    return FindText(context, container.text(), RequireString(context, item)) !=
           std::string_view::npos;
  }
  if (container.is(Kind::kDict) || container.is(Kind::kKeys))
    return Lookup(context, container, item).has_value();
  if (container.is(Kind::kItems) && item.is(Kind::kTuple) && item.size == 2)
    RequireHashable(context, ItemAt(context, item, 0));
  for (Iterator items(context, container);
       const std::optional<Value> each = items.Next(context);) {
    if (Equal(context, *each, item)) return true;
  }
  return false;
}

}  // namespace

bool Equal(Context& context, Value left, Value right) {
  context.Step();
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    if (left.size != right.size) return false;
    context.Scan(left.size);
    return left.text() == right.text();
  }
  if (left.is_number() && right.is_number())
    return std::is_eq(OrderNumbers(context, left, right));
  if (left.is_view() && right.is_view())
    context.Unsupported("comparing views of dicts");
  if (left.kind != right.kind) return false;
  if (left.is(Kind::kUndefined) || left.is(Kind::kNone)) return true;
  if (left.is(Kind::kMethod)) context.Unsupported("comparing methods");
  if (!left.is_collection()) return left.data == right.data;
  if (left.size != right.size) return false;
  const Context::Level level(context);
  return left.is(Kind::kDict) ? EqualDicts(context, left, right)
                              : CommonPrefix(context, left, right) == left.size;
}

bool Compare(Context& context, Operator op, Value left, Value right) {
  switch (op) {
    case Operator::kEqual:
      return Equal(context, left, right);
    case Operator::kNotEqual:
      return !Equal(context, left, right);
    case Operator::kIn:
      return Contains(context, right, left);
    case Operator::kNotIn:
      return !Contains(context, right, left);
    case Operator::kLess:
      return std::is_lt(Order(context, op, left, right));
    case Operator::kLessEqual:
      return std::is_lteq(Order(context, op, left, right));
    case Operator::kGreater:
      return std::is_gt(Order(context, op, left, right));
    default:
      return std::is_gteq(Order(context, op, left, right));
  }
}

}  // namespace shardwright::jinja
