#include <optional>
#include <utility>

#include "shardwright/data/jinja/attributes.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/evaluator.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/printing.h"

namespace shardwright::jinja {

Rendering Evaluator::Run() && {
  const Value variables = context_.View(variables_);
  for (const Global& global : program_.globals) {
    const Value fallback = global.function != nullptr
                               ? Value::Of(Kind::kBuiltin, global.function)
                               : Value();
    globals_.push_back(Lookup(context_, variables, Value::String(global.name))
                           .value_or(fallback));
  }
  // This is room for a short chat, and spares it the first few reallocations.
  rendering_.text.reserve(1000);
  absl::InlinedVector<Value, 64> slots(program_.frame_slots);
  const Frame frame = {slots.data(), nullptr};
  Initialize(program_.body.initializers, frame);
  RunScope(program_.body, frame);
  return std::move(rendering_);
}

void Evaluator::Initialize(const std::vector<Initializer>& initializers,
                           const Frame& frame) {
  context_.Step(1 + initializers.size() / 4);
  for (const Initializer& each : initializers) {
    frame.slots[each.slot] = each.global >= 0       ? globals_[each.global]
                             : each.outer.slot >= 0 ? frame[each.outer]
                                                    : Value();
  }
}

Evaluator::Flow Evaluator::RunScope(const Block& block, const Frame& frame) {
  const size_t outer_macros = macros_.size();
  const Flow flow = Execute(block, frame);
  for (; macros_.size() > outer_macros; macros_.pop_back())
    macros_.back()->frame = nullptr;
  return flow;
}

Evaluator::Flow Evaluator::Execute(const Block& block, const Frame& frame) {
  for (const Statement* node : block.statements) {
    if (const Flow flow = Execute(*node, frame); flow != Flow::kNext)
      return flow;
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::Execute(const Statement& node, const Frame& frame) {
  const Context::Level level(context_, node.line);
  switch (node.type) {
    case Statement::kOutput:
      Output(*node.value, frame);
      break;
    case Statement::kIf:
      for (size_t i = 0; i < node.values.size(); ++i) {
        if (IsTrue(Evaluate(*node.values[i], frame)))
          return Execute(node.branches[i], frame);
      }
      return Execute(node.otherwise, frame);
    case Statement::kFor:
      return RunLoop(node, frame);
    case Statement::kSet:
      Assign(*node.targets[0], Evaluate(*node.value, frame), frame);
      break;
    case Statement::kSetBlock:
    case Statement::kFilter:
      return RunCapturingBlock(node, frame);
    case Statement::kWith:
      Initialize(node.body.initializers, frame);
      for (size_t i = 0; i < node.values.size(); ++i)
        Assign(*node.targets[i], Evaluate(*node.values[i], frame), frame);
      return RunScope(node.body, frame);
    case Statement::kMacro:
      Assign(*node.value, Define(node, frame), frame);
      break;
    case Statement::kCall:
      Call(*node.value, frame, /*to_output=*/true, Define(node, frame));
      break;
    case Statement::kGeneration:
      RunGeneration(node, frame);
      break;
    case Statement::kBreak:
      return Flow::kBreak;
    case Statement::kContinue:
      return Flow::kContinue;
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::RunLoop(const Statement& node, const Frame& frame) {
  const auto condition = [&](Value item) -> std::optional<Value> {
    Initialize(node.condition_initializers, frame);
    Assign(*node.condition_target, item, frame);
    if (!IsTrue(Evaluate(*node.condition, frame))) return std::nullopt;
    // Jinja2 packs what it unpacked into a tuple, which loop.previtem shows.
    return Evaluate(*node.condition_target, frame);
  };
  const Loop::Condition reference = condition;
  Loop* loop =
      context_.New(Loop(Iterator(context_, Evaluate(*node.value, frame)),
                        node.condition != nullptr ? &reference : nullptr));
  // Jinja2 runs `else` unless some pass reached the end of the body.
  bool reached_end = false;
  while (const std::optional<Value> item = loop->Advance(context_)) {
    Initialize(node.body.initializers, frame);
    frame.slots[node.loop_slot] = Value::Of(Kind::kLoop, loop);
    Assign(*node.targets[0], *item, frame);
    const Flow flow = RunScope(node.body, frame);
    if (flow == Flow::kBreak) break;
    reached_end |= flow == Flow::kNext;
  }
  loop->End();
  if (reached_end) return Flow::kNext;
  Initialize(node.otherwise.initializers, frame);
  return RunScope(node.otherwise, frame);
}

Evaluator::Flow Evaluator::RunCapturingBlock(const Statement& node,
                                             const Frame& frame) {
  const size_t begin = rendering_.text.size();
  Initialize(node.body.initializers, frame);
  ++open_captures_;
  const Flow flow = RunScope(node.body, frame);
  --open_captures_;
  captured_body_ = TakeOutput(begin);
  if (flow != Flow::kNext) return flow;
  // A chain of filters reads the body before it runs any other block.
  const Value result = Evaluate(*node.value, frame);
  if (node.type == Statement::kSetBlock) {
    Assign(*node.targets[0], result, frame);
  } else if (result.is(Kind::kString)) {
    Write(result.text());
  } else {
    context_.Fail("a filter block must give a string, not ", TypeName(result));
  }
  return flow;
}

void Evaluator::RunGeneration(const Statement& node, const Frame& frame) {
  // Nobody can tell where such text will end up, and transformers gives a wrong
  // span.
  if (open_captures_ > 0)
    context_.Unsupported("a generation block whose text is used as a value");
  const size_t begin = rendering_.text.size();
  const bool nested = std::exchange(in_generation_, true);
  Initialize(node.body.initializers, frame);
  RunScope(node.body, frame);
  in_generation_ = nested;
  if (nested) return;
  context_.Reserve(sizeof(Span));
  rendering_.generation.push_back({begin, rendering_.text.size()});
}

void Evaluator::Assign(const Expression& target, Value value,
                       const Frame& frame) {
  if (target.type == Expression::kName) {
    frame[target.variable] = value;
  } else if (target.type == Expression::kAttribute) {
    const Value object = frame[target.operands[0]->variable];
    if (!object.is(Kind::kNamespace))
      context_.Fail("'", target.operands[0]->text,
                    "' is not a namespace, so its attributes cannot be set");
    Store(context_, object.as<Namespace>()->attributes,
          Value::String(target.text), value);
  } else {
    const Context::Level level(context_);
    const Value items = ToList(context_, value);
    if (items.size != target.operands.size())
      context_.Fail("cannot unpack ", items.size, " values into ",
                    target.operands.size());
    for (size_t i = 0; i < items.size; ++i)
      Assign(*target.operands[i], ItemAt(context_, items, i), frame);
  }
}

Value Evaluator::Define(const Statement& definition, const Frame& frame) {
  return Value::Of(Kind::kMacro, macros_.emplace_back(
                                     context_.New(Macro{&definition, &frame})));
}

void Evaluator::Output(const Expression& node, const Frame& frame) {
  switch (node.type) {
    case Expression::kSum:
      return OutputSum(node, frame);
    case Expression::kConcatenate:
      for (const Expression* operand : node.operands)
        Write(ToString(context_, Evaluate(*operand, frame)).text());
      return;
    case Expression::kCall:
      return Write(
          ToString(context_, Call(node, frame, /*to_output=*/true)).text());
    default:
      return Write(ToString(context_, Evaluate(node, frame)).text());
  }
}

// Most of a chat is sums of plain strings. They go straight to the output.
void Evaluator::OutputSum(const Expression& node, const Frame& frame) {
  const size_t begin = rendering_.text.size();
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Value operand = Evaluate(*node.operands[i], frame);
    if (operand.is(Kind::kString) && !operand.markup) {
      Write(operand.text());
      continue;
    }
    const Context::Level level(context_, node.operands[i]->line);
    Value sum = i == 0 ? operand : Add(context_, TakeOutput(begin), operand);
    while (++i < node.operands.size())
      sum = Add(context_, sum, Evaluate(*node.operands[i], frame));
    Write(ToString(context_, sum).text());
  }
}

void Evaluator::Write(std::string_view text) {
  context_.Scan(text.size());
  context_.CheckOutput(rendering_.text.size() + text.size());
  rendering_.text.append(text);
}

Value Evaluator::TakeOutput(size_t begin) {
  const Value text =
      context_.NewString(std::string_view{rendering_.text}.substr(begin));
  rendering_.text.resize(begin);
  return text;
}

}  // namespace shardwright::jinja
