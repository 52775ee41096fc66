// The memory and the budgets of one rendering.

#ifndef SHARDWRIGHT_DATA_JINJA_CONTEXT_H_
#define SHARDWRIGHT_DATA_JINJA_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/types/span.h"
#include "shardwright/data/jinja/error.h"
#include "shardwright/data/jinja/template.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

class Context {
 public:
  // Counts a step and a level of recursion, and says which line errors name.
  class Level {
   public:
    explicit Level(Context& context) : Level(context, context.line_) {}
    Level(Context& context, int line)
        : context_(context), outer_line_(context.line_) {
      context.line_ = line;
      context.Step();
      if (--context.depth_left_ < 0) {
        ExceededAt(line, context.options_.limits.depth, "levels of nesting");
      }
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() {
      ++context_.depth_left_;
      context_.line_ = outer_line_;
    }

   private:
    Context& context_;
    int outer_line_;
  };

  Context(const Json& variables, const RenderOptions& options);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const RenderOptions& options() const { return options_; }
  int line() const { return line_; }

  template <typename... Parts>
  [[noreturn]] void Fail(const Parts&... parts) const {
    FailAt(line_, parts...);
  }
  template <typename... Parts>
  [[noreturn]] void Unsupported(const Parts&... parts) const {
    UnsupportedAt(line_, parts...);
  }
  // Fails as Jinja2 does when an undefined value is used for more than a test
  // or text.
  void RequireDefined(Value value) const {
    if (value.is(Kind::kUndefined)) FailUndefined(value);
  }

  void Step(size_t count = 1) { Spend(steps_, count); }
  // Charges for copying, comparing or searching text.
  void Scan(size_t bytes) { Step(1 + bytes / 16); }
  // Charges for memory that is about to be taken.
  void Reserve(size_t bytes) { Spend(memory_, bytes); }
  void Release(size_t bytes) { memory_.used -= static_cast<int64_t>(bytes); }
  void CheckOutput(size_t total_bytes) {
    output_.used = 0;
    Spend(output_, total_bytes);
  }

  // The memory is aligned for a Value, and lasts as long as the context.
  void* Allocate(size_t bytes);

  template <typename T>
  T* New(const T& object) {
    static_assert(std::is_trivially_destructible_v<T>);
    return new (Allocate(sizeof(T))) T(object);
  }

  // These copy their argument into the arena.
  Value NewString(std::string_view text, bool markup = false);
  Value NewList(absl::Span<const Value> items, Kind kind = Kind::kList);

  // Appends `count` elements of `width` bytes to the string or list `left`,
  // which is not JSON. It leaves room to append again in place, so a template
  // that builds its output with `ns.text = ns.text + more` takes linear time
  // and memory.
  Value Concatenate(Value left, const void* more, size_t count, size_t width);

  // Views `json` without copying it.
  Value View(const Json& json) const;

  // Fails if a Value cannot count that far.
  void CheckSize(size_t size) const;

 private:
  struct Budget {
    int64_t limit;
    const char* unit;
    int64_t used = 0;
  };

  void Spend(Budget& budget, size_t amount) {
    budget.used += static_cast<int64_t>(amount);
    if (budget.used > budget.limit) [[unlikely]]
      GrantOrFail(budget);
  }
  // The variables are measured only here, so a short rendering never walks
  // them.
  void GrantOrFail(const Budget& budget);
  [[noreturn]] void FailUndefined(Value value) const;

  const Json& variables_;
  const RenderOptions& options_;
  Budget steps_;
  Budget memory_;
  Budget output_;
  bool granted_ = false;
  int depth_left_;
  int line_ = 1;

  // Most renderings fit in the first block, and so never call malloc for a
  // value.
  alignas(Value) char first_block_[8192];
  char* free_ = first_block_;
  size_t free_bytes_ = sizeof(first_block_);
  std::vector<std::unique_ptr<char[]>> blocks_;
};

// Builds a string within the limits.
class StringBuilder {
 public:
  explicit StringBuilder(Context& context) : context_(context) {}

  void Add(std::string_view text) {
    context_.Scan(text.size());
    context_.Reserve(text.size());
    text_.append(text);
  }

  Value Finish(bool markup = false) {
    context_.Release(text_.size());
    return context_.NewString(text_, markup);
  }

 private:
  Context& context_;
  std::string text_;
};

// Builds a list within the limits.
class ListBuilder {
 public:
  explicit ListBuilder(Context& context) : context_(context) {}

  void Add(Value item) {
    context_.Step();
    context_.Reserve(sizeof(Value));
    items_.push_back(item);
  }

  Value Finish(Kind kind = Kind::kList) {
    context_.Release(items_.size() * sizeof(Value));
    return context_.NewList(items_, kind);
  }

 private:
  Context& context_;
  std::vector<Value> items_;
};

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_CONTEXT_H_
