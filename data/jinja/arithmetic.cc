#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/formatting.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/strings.h"

namespace shardwright::jinja {
namespace {

void CheckFits(Context& context, bool overflowed) {
  if (overflowed) context.Unsupported("an integer of more than 63 bits");
}

// This follows CPython's float_divmod, so that the roundings and the signs of
// zero agree.
std::pair<double, double> DivideFloats(double left, double right) {
  double remainder = std::fmod(left, right);
  double quotient = (left - remainder) / right;
  if (remainder == 0) {
    remainder = std::copysign(0.0, right);
  } else if ((right < 0) != (remainder < 0)) {
    remainder += right;
    quotient -= 1;
  }
  if (quotient == 0) return {std::copysign(0.0, left / right), remainder};
  const double floor = std::floor(quotient);
  return {quotient - floor > 0.5 ? floor + 1 : floor, remainder};
}

double CalculateFloats(Context& context, Operator op, double left,
                       double right) {
  switch (op) {
    case Operator::kAdd:
      return left + right;
    case Operator::kSubtract:
      return left - right;
    case Operator::kMultiply:
      return left * right;
    case Operator::kDivide:
      return left / right;
    case Operator::kFloorDivide:
      return DivideFloats(left, right).first;
    case Operator::kModulo:
      return DivideFloats(left, right).second;
    default:
      const double power = std::pow(left, right);
      if (!std::isfinite(power))
        context.Unsupported("a power that is not finite");
      return power;
  }
}

int64_t CalculateIntegers(Context& context, Operator op, int64_t left,
                          int64_t right) {
  int64_t result = 1;
  switch (op) {
    case Operator::kAdd:
      CheckFits(context, __builtin_add_overflow(left, right, &result));
      return result;
    case Operator::kSubtract:
      CheckFits(context, __builtin_sub_overflow(left, right, &result));
      return result;
    case Operator::kMultiply:
      CheckFits(context, __builtin_mul_overflow(left, right, &result));
      return result;
    case Operator::kPower:
      for (; right > 0; right /= 2) {
        if (right % 2 == 1)
          CheckFits(context, __builtin_mul_overflow(result, left, &result));
        if (right > 1)
          CheckFits(context, __builtin_mul_overflow(left, left, &left));
      }
      return result;
    default:
      CheckFits(context,
                left == std::numeric_limits<int64_t>::min() && right == -1);
      // C++ rounds a quotient toward zero, and Python rounds it down.
      const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
      if (op == Operator::kModulo)
        return left % right + (rounded_up ? right : 0);
      return left / right - (rounded_up ? 1 : 0);
  }
}

Value CalculateNumbers(Context& context, Operator op, Value left, Value right) {
  const bool divides = op == Operator::kDivide ||
                       op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && right.number() == 0) context.Fail("division by zero");
  if (op == Operator::kPower && std::signbit(left.number()) &&
      std::fmod(std::abs(right.number()), 2) != 1) {
    // Jinja2 gives -2 ** 2 one sign if the exponent is a constant, and another
    // if it is a variable.
    context.Unsupported("a power of a negative number, other than an odd one,");
  }
  if (left.is_integer() && right.is_integer()) {
    if (op != Operator::kDivide &&
        (op != Operator::kPower || right.integer >= 0)) {
      return Value::Int(
          CalculateIntegers(context, op, left.integer, right.integer));
    }
    // Python divides exactly, and rounds only the result.
    if (std::fmax(std::abs(left.number()), std::abs(right.number())) >=
        0x1p53) {
      context.Unsupported("a fraction of integers of more than 53 bits");
    }
  }
  return Value::Float(
      CalculateFloats(context, op, left.number(), right.number()));
}

// Returns a list or tuple whose items lie in memory as Values.
Value WithValues(Context& context, Value sequence) {
  if (!sequence.json) return sequence;
  ListBuilder items(context);
  for (size_t i = 0; i < sequence.size; ++i)
    items.Add(ItemAt(context, sequence, i));
  return items.Finish(sequence.kind);
}

Value Repeat(Context& context, Value sequence, int64_t times) {
  const size_t width = sequence.is(Kind::kString) ? 1 : sizeof(Value);
  const size_t count = times < 0 || sequence.size == 0 ? 0 : times;
  context.CheckSize(count);
  context.CheckSize(count * sequence.size);
  const size_t bytes = sequence.size * width;
  context.Scan(count * bytes);
  auto* data = static_cast<char*>(context.Allocate(count * bytes));
  const char* once = WithValues(context, sequence).as<char>();
  for (size_t i = 0; i < count; ++i) std::memcpy(data + i * bytes, once, bytes);
  Value result = Value::Of(sequence.kind, data, count * sequence.size);
  result.markup = sequence.markup;
  return result;
}

}  // namespace

Value Add(Context& context, Value left, Value right) {
  if (left.is(Kind::kString) && right.is(Kind::kString)) {
    if (left.markup != right.markup) {
      left = Escape(context, left);
      right = Escape(context, right);
    }
    return left.size == 0
               ? right
               : context.Concatenate(left, right.data, right.size, 1);
  }
  if (left.is_number() && right.is_number())
    return CalculateNumbers(context, Operator::kAdd, left, right);
  if (!left.is_list_or_tuple() || left.kind != right.kind)
    FailOperands(context, Operator::kAdd, left, right);
  return context.Concatenate(WithValues(context, left),
                             WithValues(context, right).data, right.size,
                             sizeof(Value));
}

Value Calculate(Context& context, Operator op, Value left, Value right) {
  if (op == Operator::kAdd) return Add(context, left, right);
  if (left.is_number() && right.is_number())
    return CalculateNumbers(context, op, left, right);
  if (op == Operator::kModulo && left.is(Kind::kString))
    return FormatWithPercent(context, left, right);
  if (op == Operator::kMultiply) {
    const auto repeats = [](Value value) {
      return value.is(Kind::kString) || value.is_list_or_tuple();
    };
    if (repeats(left) && right.is_integer())
      return Repeat(context, left, right.integer);
    if (repeats(right) && left.is_integer())
      return Repeat(context, right, left.integer);
  }
  if (op == Operator::kSubtract && (left.is_view() || right.is_view()))
    context.Unsupported("a difference of sets");
  FailOperands(context, op, left, right);
}

Value ApplySign(Context& context, Value value, bool negative) {
  context.RequireDefined(value);
  if (!value.is_number())
    context.Fail("a value of type ", TypeName(value), " cannot have a sign");
  return CalculateNumbers(context, Operator::kMultiply, value,
                          Value::Int(negative ? -1 : 1));
}

}  // namespace shardwright::jinja
