// Iteration, generators, and the `loop` variable.

#ifndef SHARDWRIGHT_DATA_JINJA_ITERATION_H_
#define SHARDWRIGHT_DATA_JINJA_ITERATION_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

// As in Python, a generator computes an item when it is asked for one, gives
// each item once, has no length, and is true even if it is empty.
struct Generator {
  std::optional<Value> (*next)(Context& context, void* state);
  void* state;
};

// `next(context)` gives the next item, or nothing at the end. It must capture
// by value.
template <typename Next>
Value NewGenerator(Context& context, const Next& next) {
  const Generator generator = {[](Context& caller, void* state) {
                                 return (*static_cast<Next*>(state))(caller);
                               },
                               context.New(next)};
  return Value::Of(Kind::kGenerator, context.New(generator));
}

bool IsIterable(Value value);

class Iterator {
 public:
  // Fails unless `source` is iterable.
  Iterator(Context& context, Value source);

  std::optional<Value> Next(Context& context);

  // How many items are left, if that is known without taking them.
  std::optional<int64_t> Remaining() const;

 private:
  Value source_;
  // This counts the bytes of a string, and the items of a collection.
  size_t position_ = 0;
};

// Python's list().
Value ToList(Context& context, Value iterable);

// The state of a `for`. Like Jinja2, it takes an item ahead of time only when
// an attribute needs it, because the loop's condition may read what the body
// sets.
class Loop {
 public:
  // Returns the item to use, or nothing to skip it.
  using Condition = absl::FunctionRef<std::optional<Value>(Value)>;

  // `condition` is null, or lasts until End.
  Loop(Iterator source, const Condition* condition)
      : source_(source), condition_(condition) {}

  std::optional<Value> Advance(Context& context);
  void End() { ended_ = true; }

  int64_t index0() const { return index0_; }
  Value previous() const { return previous_; }
  std::optional<Value> Peek(Context& context);
  int64_t Length(Context& context);
  // Implements loop.changed(), whose arguments are the tuple `values`.
  bool Changed(Context& context, Value values);

 private:
  std::optional<Value> Take(Context& context);
  bool TakeAhead(Context& context);

  Iterator source_;
  const Condition* condition_;
  bool ended_ = false;
  int64_t index0_ = -1;
  Value previous_;
  Value current_;
  Value last_changed_;
  // The items of this list from `ahead_used_` on are taken but not yet reached.
  Value ahead_ = Value::Of(Kind::kList, nullptr);
  size_t ahead_used_ = 0;
};

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_ITERATION_H_
