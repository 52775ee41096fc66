#include <algorithm>
#include <optional>

#include "shardwright/data/jinja/attributes.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/evaluator.h"
#include "shardwright/data/jinja/iteration.h"

namespace shardwright::jinja {
namespace {

template <typename Keywords>
void AddKeyword(Context& context, Keywords& keywords, std::string_view name,
                Value value) {
  for (const Keyword& keyword : keywords) {
    context.Scan(name.size());
    if (keyword.name == name)
      context.Fail("the argument '", name, "' is repeated");
  }
  keywords.push_back({name, value});
}

}  // namespace

void Evaluator::EvaluateArguments(const Expression& call, const Frame& frame,
                                  CallArguments& arguments) {
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Expression& argument = *call.operands[i];
    const Value value = Evaluate(argument, frame);
    if (argument.type == Expression::kKeyword) {
      arguments.keywords.push_back({argument.text, value});
    } else if (argument.type == Expression::kStar) {
      for (Iterator items(context_, value);
           const std::optional<Value> item = items.Next(context_);) {
        context_.Reserve(sizeof(Value));
        arguments.positional.push_back(*item);
      }
    } else if (argument.type == Expression::kDoubleStar) {
      if (!value.is(Kind::kDict))
        context_.Fail("** needs a dict, not ", TypeName(value));
      for (size_t entry = 0; entry < value.size; ++entry) {
        AddKeyword(context_, arguments.keywords,
                   RequireString(context_, KeyAt(value, entry)),
                   ValueAt(context_, value, entry));
      }
    } else {
      arguments.positional.push_back(value);
    }
  }
}

Value Evaluator::ApplyFilterOrTest(const Expression& node, const Frame& frame) {
  const Value subject = Evaluate(*node.operands[0], frame);
  if (node.builtin == nullptr) {
    context_.Fail("there is no ",
                  node.type == Expression::kFilter ? "filter" : "test",
                  " named '", node.text, "'");
  }
  if (node.operands.size() == 1)
    return Invoke(context_, *node.builtin, subject, {});
  CallArguments arguments;
  EvaluateArguments(node, frame, arguments);
  return Invoke(context_, *node.builtin, subject, arguments.view());
}

Value Evaluator::Call(const Expression& node, const Frame& frame,
                      bool to_output, Value caller) {
  const Context::Level level(context_, node.line);
  const Expression& name = *node.operands[0];
  Value callee;
  // A method that is called at once needs no place in the arena.
  Method method = {};
  if (name.type == Expression::kAttribute) {
    method = {Evaluate(*name.operands[0], frame), name.attribute};
    callee =
        IsMethodOf(name.attribute, method.self)
            ? Value::Of(Kind::kMethod, &method)
            : GetAttribute(context_, method.self, name.text, name.attribute);
  } else {
    callee = Evaluate(name, frame);
  }
  CallArguments arguments;
  EvaluateArguments(node, frame, arguments);
  context_.RequireDefined(callee);
  if (caller.is(Kind::kMacro)) {
    if (!callee.is(Kind::kMacro))
      context_.Unsupported("a call block on anything but a macro");
    AddKeyword(context_, arguments.keywords, "caller", caller);
  }
  if (callee.is(Kind::kMethod))
    return CallMethod(context_, *callee.as<Method>(), arguments.view());
  if (callee.is(Kind::kBuiltin))
    return Invoke(context_, *callee.as<const Builtin>(), {}, arguments.view());
  if (!callee.is(Kind::kMacro))
    context_.Fail("a value of type ", TypeName(callee), " cannot be called");
  const size_t begin = rendering_.text.size();
  const int captures = to_output ? 0 : 1;
  open_captures_ += captures;
  RunMacro(*callee.as<Macro>(), arguments.view());
  open_captures_ -= captures;
  return to_output ? Value::String("") : TakeOutput(begin);
}

void Evaluator::RunMacro(const Macro& macro, const Arguments& arguments) {
  if (macro.frame == nullptr)
    context_.Unsupported(
        "calling a macro after the block that defined it has ended");
  const Statement& definition = *macro.definition;
  const size_t bytes = definition.frame_slots * sizeof(Value);
  context_.Scan(bytes);
  context_.Reserve(bytes);
  absl::InlinedVector<Value, 16> slots(definition.frame_slots);
  const Frame frame = {slots.data(), macro.frame};
  Initialize(definition.body.initializers, frame);
  BindParameters(definition, arguments, frame);
  RunScope(definition.body, frame);
  context_.Release(bytes);
}

void Evaluator::BindParameters(const Statement& definition,
                               const Arguments& arguments, const Frame& frame) {
  const std::vector<Expression*>& parameters = definition.targets;
  const size_t by_position =
      std::min(parameters.size(), arguments.positional.size());
  absl::InlinedVector<bool, 16> given(parameters.size());
  for (size_t i = 0; i < by_position; ++i) {
    frame[parameters[i]->variable] = arguments.positional[i];
    given[i] = true;
  }
  if (definition.varargs_slot >= 0) {
    frame.slots[definition.varargs_slot] = context_.NewList(
        arguments.positional.subspan(by_position), Kind::kTuple);
  } else if (arguments.positional.size() > by_position) {
    context_.Fail("the macro takes at most ", parameters.size(), " arguments");
  }

  if (definition.kwargs_slot >= 0)
    frame.slots[definition.kwargs_slot] = EmptyDict();
  for (const auto& [name, value] : arguments.keywords) {
    size_t i = by_position;
    for (; i < parameters.size() && parameters[i]->text != name; ++i)
      context_.Scan(name.size());
    if (i < parameters.size()) {
      frame[parameters[i]->variable] = value;
      given[i] = true;
    } else if (name == "caller" && definition.caller_slot >= 0) {
      frame.slots[definition.caller_slot] =
          value.is(Kind::kNone) ? Value() : value;
    } else if (definition.kwargs_slot >= 0) {
      Store(context_, frame.slots[definition.kwargs_slot], Value::String(name),
            value);
    } else {
      context_.Fail("the macro cannot take the argument '", name, "'");
    }
  }

  const size_t first_default = parameters.size() - definition.values.size();
  for (size_t i = first_default; i < parameters.size(); ++i) {
    if (!given[i])
      frame[parameters[i]->variable] =
          Evaluate(*definition.values[i - first_default], frame);
  }
}

}  // namespace shardwright::jinja
