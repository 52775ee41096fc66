#include "shardwright/data/jinja/iteration.h"

#include <utility>

#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {

bool IsIterable(Value value) {
  return value.is_collection() || value.is(Kind::kString) ||
         value.is(Kind::kUndefined) || value.is(Kind::kGenerator) ||
         value.is(Kind::kLoop);
}

Iterator::Iterator(Context& context, Value source)
    : source_(source.is(Kind::kUndefined) ? EmptyDict() : source) {
  if (!IsIterable(source))
    context.Fail("a value of type ", TypeName(source), " is not iterable");
  if (source.is(Kind::kLoop)) context.Unsupported("iterating over 'loop'");
}

std::optional<Value> Iterator::Next(Context& context) {
  context.Step();
  if (source_.is(Kind::kGenerator)) {
    const Context::Level level(context);
    const Generator& generator = *source_.as<Generator>();
    return generator.next(context, generator.state);
  }
  if (position_ == source_.size) return std::nullopt;
  if (!source_.is(Kind::kString)) return ItemAt(context, source_, position_++);
  std::string_view rest = source_.text().substr(position_);
  const std::string_view character = PopFirst(rest);
  position_ += character.size();
  return Value::String(character);
}

std::optional<int64_t> Iterator::Remaining() const {
  if (!source_.is_collection()) return std::nullopt;
  return source_.size - position_;
}

Value ToList(Context& context, Value iterable) {
  if (iterable.is_list_or_tuple()) {
    iterable.kind = Kind::kList;
    return iterable;
  }
  ListBuilder list(context);
  for (Iterator items(context, iterable);
       const std::optional<Value> item = items.Next(context);)
    list.Add(*item);
  return list.Finish();
}

std::optional<Value> Loop::Take(Context& context) {
  if (ended_) context.Unsupported("looking ahead in a loop that has ended");
  while (const std::optional<Value> item = source_.Next(context)) {
    if (condition_ == nullptr) return item;
    if (const std::optional<Value> kept = (*condition_)(*item)) return kept;
  }
  return std::nullopt;
}

bool Loop::TakeAhead(Context& context) {
  const std::optional<Value> item = Take(context);
  if (item) ahead_ = context.Concatenate(ahead_, &*item, 1, sizeof(Value));
  return item.has_value();
}

std::optional<Value> Loop::Advance(Context& context) {
  const std::optional<Value> item = ahead_used_ < ahead_.size
                                        ? ItemAt(context, ahead_, ahead_used_++)
                                        : Take(context);
  if (item) {
    previous_ = std::exchange(current_, *item);
    ++index0_;
  }
  return item;
}

std::optional<Value> Loop::Peek(Context& context) {
  // A collection can be read twice, which keeps nested loops from filling the
  // arena.
  if (condition_ == nullptr && source_.Remaining())
    return Iterator(source_).Next(context);
  if (ahead_used_ == ahead_.size && !TakeAhead(context)) return std::nullopt;
  return ItemAt(context, ahead_, ahead_used_);
}

int64_t Loop::Length(Context& context) {
  if (const std::optional<int64_t> remaining = source_.Remaining();
      remaining && condition_ == nullptr) {
    return index0_ + 1 + *remaining;
  }
  while (TakeAhead(context)) {
  }
  return index0_ + 1 + static_cast<int64_t>(ahead_.size - ahead_used_);
}

bool Loop::Changed(Context& context, Value values) {
  if (Equal(context, last_changed_, values)) return false;
  last_changed_ = values;
  return true;
}

}  // namespace shardwright::jinja
