#include "shardwright/data/jinja/attributes.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/evaluator.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/printing.h"

namespace shardwright::jinja {

Value Evaluator::Evaluate(const Expression& node, const Frame& frame) {
  context_.Step();
  if (node.type == Expression::kConstant) return node.constant;
  if (node.type != Expression::kName) return EvaluateCompound(node, frame);
  const Value value = frame[node.variable];
  return value.is(Kind::kUndefined) && value.size == 0
             ? Value::Undefined(node.text)
             : value;
}

Value Evaluator::EvaluateCompound(const Expression& node, const Frame& frame) {
  const Context::Level level(context_, node.line);
  const size_t count = node.operands.size();
  const auto operand = [&](size_t i) {
    return Evaluate(*node.operands[i], frame);
  };
  switch (node.type) {
    case Expression::kList:
    case Expression::kTuple:
    case Expression::kDict:
      return EvaluateDisplay(node, frame);
    case Expression::kAttribute:
      return GetAttribute(context_, operand(0), node.text, node.attribute);
    case Expression::kItem: {
      const Value object = operand(0);
      const Expression& key = *node.operands[1];
      return key.constant.is(Kind::kString)
                 ? GetNamedItem(context_, object, key.text, key.attribute)
                 : GetItem(context_, object, operand(1));
    }
    case Expression::kSlice: {
      const Value parts[] = {operand(0), operand(1), operand(2), operand(3)};
      return Slice(context_, parts[0], parts[1], parts[2], parts[3]);
    }
    case Expression::kCall:
      return Call(node, frame, /*to_output=*/false);
    case Expression::kFilter:
    case Expression::kTest:
      return ApplyFilterOrTest(node, frame);
    case Expression::kBody:
      return captured_body_;
    case Expression::kNot:
      return Value::Bool(!IsTrue(operand(0)));
    case Expression::kNegative:
    case Expression::kPositive:
      return ApplySign(context_, operand(0),
                       node.type == Expression::kNegative);
    case Expression::kAnd:
    case Expression::kOr: {
      Value value = operand(0);
      for (size_t i = 1;
           i < count && IsTrue(value) == (node.type == Expression::kAnd); ++i)
        value = operand(i);
      return value;
    }
    case Expression::kSum: {
      Value sum = operand(0);
      for (size_t i = 1; i < count; ++i) sum = Add(context_, sum, operand(i));
      return sum;
    }
    case Expression::kConcatenate: {
      Value text = ToPlainString(context_, operand(0));
      for (size_t i = 1; i < count; ++i)
        text = Add(context_, text, ToPlainString(context_, operand(i)));
      return text;
    }
    case Expression::kArithmetic: {
      const Value left = operand(0);
      return Calculate(context_, node.operators[0], left, operand(1));
    }
    case Expression::kComparison:
      return EvaluateComparison(node, frame);
    case Expression::kConditional:
      if (IsTrue(operand(1))) return operand(0);
      return count == 3 ? operand(2) : Value();
    default:
      // What is left is the forms of an argument, which wrap its value.
      return operand(0);
  }
}

Value Evaluator::EvaluateDisplay(const Expression& node, const Frame& frame) {
  Values items;
  context_.Reserve(node.operands.size() * sizeof(Value));
  for (const Expression* item : node.operands)
    items.push_back(Evaluate(*item, frame));
  context_.Release(node.operands.size() * sizeof(Value));
  if (node.type != Expression::kDict) {
    return context_.NewList(
        items, node.type == Expression::kList ? Kind::kList : Kind::kTuple);
  }
  Value dict = EmptyDict();
  for (size_t i = 0; i < items.size(); i += 2)
    Store(context_, dict, items[i], items[i + 1]);
  return dict;
}

Value Evaluator::EvaluateComparison(const Expression& node,
                                    const Frame& frame) {
  Value left = Evaluate(*node.operands[0], frame);
  for (size_t i = 0; i < node.operators.size(); ++i) {
    const Value right = Evaluate(*node.operands[i + 1], frame);
    if (!Compare(context_, node.operators[i], left, right))
      return Value::Bool(false);
    left = right;
  }
  return Value::Bool(true);
}

}  // namespace shardwright::jinja
