#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "shardwright/data/jinja/attributes.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/letter_case.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/printing.h"

namespace shardwright::jinja {
namespace {

// Follows an `attribute` argument, such as "function.name" or 0, from `item`.
Value FollowPath(Context& context, Value item, const std::optional<Value>& path,
                 const std::optional<Value>& fallback = {}) {
  if (!IsGiven(path)) return item;
  const auto follow = [&](Value key) {
    item = GetItem(context, item, key);
    if (item.is(Kind::kUndefined) && IsGiven(fallback)) item = *fallback;
  };
  if (!path->is(Kind::kString)) {
    follow(*path);
    return item;
  }
  for (const std::string_view part : absl::StrSplit(path->text(), '.')) {
    context.Scan(part.size());
    int64_t index = 0;
    const bool is_index = std::ranges::all_of(part, absl::ascii_isdigit) &&
                          absl::SimpleAtoi(part, &index);
    follow(is_index ? Value::Int(index) : Value::String(part));
  }
  return item;
}

Value SortKey(Context& context, Value item, const std::optional<Value>& path,
              const std::optional<Value>& case_sensitive) {
  const Value key = FollowPath(context, item, path);
  return key.is(Kind::kString) && !IsTrue(case_sensitive) ? Lower(context, key)
                                                          : key;
}

template <typename KeyOf>
Value SortBy(Context& context, Value iterable,
             const std::optional<Value>& reverse, KeyOf key_of) {
  struct Keyed {
    Value key;
    Value item;
  };
  const Value list = ToList(context, iterable);
  auto* keyed =
      static_cast<Keyed*>(context.Allocate(list.size * sizeof(Keyed)));
  for (size_t i = 0; i < list.size; ++i) {
    const Value item = ItemAt(context, list, i);
    std::construct_at(keyed + i, Keyed{key_of(item), item});
  }
  const Operator before =
      IsTrue(reverse) ? Operator::kGreater : Operator::kLess;
  std::stable_sort(keyed, keyed + list.size,
                   [&](const Keyed& a, const Keyed& b) {
                     return Compare(context, before, a.key, b.key);
                   });
  ListBuilder sorted(context);
  for (size_t i = 0; i < list.size; ++i) sorted.Add(keyed[i].item);
  return sorted.Finish();
}

Value SortFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [reverse, case_sensitive, attribute] =
      Bind(context, arguments, {"reverse", "case_sensitive", "attribute"});
  // Each key is a list, even of one part, so equal parts need not have an
  // order.
  return SortBy(context, self, reverse, [&](Value item) {
    if (!attribute || !attribute->is(Kind::kString))
      return context.NewList(
          {SortKey(context, item, attribute, case_sensitive)});
    ListBuilder key(context);
    for (const std::string_view path : absl::StrSplit(attribute->text(), ',')) {
      key.Add(SortKey(context, item, Value::String(path), case_sensitive));
    }
    return key.Finish();
  });
}

Value ItemsOf(Context& context, Value dict) {
  context.RequireDefined(dict);
  if (!dict.is(Kind::kDict))
    context.Fail("expected a dict, but found ", TypeName(dict));
  dict.kind = Kind::kItems;
  return dict;
}

Value DictSortFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] =
      Bind(context, arguments, {"case_sensitive", "by", "reverse"});
  const std::string_view part = by ? RequireString(context, *by) : "key";
  if (part != "key" && part != "value")
    context.Fail("a dict is sorted by 'key' or by 'value'");
  return SortBy(context, ItemsOf(context, self), reverse, [&](Value pair) {
    return SortKey(context, pair, Value::Int(part == "key" ? 0 : 1),
                   case_sensitive);
  });
}

template <Operator kBeats>
Value ExtremeFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [case_sensitive, attribute] =
      Bind(context, arguments, {"case_sensitive", "attribute"});
  Value best;
  std::optional<Value> best_key;
  for (Iterator items(context, self);
       const std::optional<Value> item = items.Next(context);) {
    const Value key = SortKey(context, *item, attribute, case_sensitive);
    if (best_key && !Compare(context, kBeats, key, *best_key)) continue;
    best = *item;
    best_key = key;
  }
  return best;
}

Value SumFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [attribute, start] =
      Bind(context, arguments, {"attribute", "start"});
  Value sum = start.value_or(Value::Int(0));
  if (sum.is(Kind::kString)) context.Fail("'sum' cannot add strings");
  for (Iterator items(context, self);
       const std::optional<Value> item = items.Next(context);) {
    sum = Add(context, sum, FollowPath(context, *item, attribute));
    // Its rounding depends on the version of Python.
    if (sum.is(Kind::kFloat)) context.Unsupported("the sum of floats");
  }
  return sum;
}

Value JoinFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [given_separator, attribute] =
      Bind(context, arguments, {"d", "attribute"});
  const std::string_view between =
      ToString(context, given_separator.value_or(Value())).text();
  StringBuilder out(context);
  std::string_view separator;
  for (Iterator items(context, self);
       const std::optional<Value> item = items.Next(context);
       separator = between) {
    out.Add(separator);
    out.Add(ToString(context, FollowPath(context, *item, attribute)).text());
  }
  return out.Finish();
}

Value LengthFilter(Context& context, Value self) {
  return Value::Int(Length(context, self));
}

Value FirstFilter(Context& context, Value self) {
  return Iterator(context, self).Next(context).value_or(Value());
}

Value LastFilter(Context& context, Value self) {
  if (self.is(Kind::kUndefined)) return {};
  if (self.is(Kind::kString)) return Index(context, self, -1).value_or(Value());
  if (!self.is_collection())
    context.Fail("a value of type ", TypeName(self), " has no last item");
  return self.size == 0 ? Value() : ItemAt(context, self, self.size - 1);
}

Value ReverseFilter(Context& context, Value self) {
  if (self.is(Kind::kString) || self.is(Kind::kGenerator)) {
    const Value sequence =
        self.is(Kind::kString) ? self : ToList(context, self);
    return Slice(context, sequence, Value::None(), Value::None(),
                 Value::Int(-1));
  }
  const Value items = self.is_collection() ? self : ToList(context, self);
  return NewGenerator(
      context,
      [items, left = items.size](Context& c) mutable -> std::optional<Value> {
        if (left == 0) return std::nullopt;
        return ItemAt(c, items, --left);
      });
}

// Makes a generator of what `step(context, item)` gives for the items of
// `source`. As in Python, nothing can fail before the first item is asked for.
template <typename Step>
Value Transform(Context& context, Value source, Step step) {
  return NewGenerator(
      context,
      [source, step, items = std::optional<Iterator>()](
          Context& c) mutable -> std::optional<Value> {
        if (!items) items.emplace(c, source);
        while (const std::optional<Value> item = items->Next(c)) {
          if (const std::optional<Value> result = step(c, *item)) return result;
        }
        return std::nullopt;
      });
}

Value ItemsFilter(Context& context, Value self) {
  const Value dict = self.is(Kind::kUndefined) ? EmptyDict() : self;
  return NewGenerator(
      context,
      [dict, next = size_t{0}](Context& c) mutable -> std::optional<Value> {
        const Value items = ItemsOf(c, dict);
        if (next == items.size) return std::nullopt;
        return ItemAt(c, items, next++);
      });
}

Value UniqueFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [case_sensitive, attribute] =
      Bind(context, arguments, {"case_sensitive", "attribute"});
  return Transform(context, self,
                   [=, seen = EmptyDict()](
                       Context& c, Value item) mutable -> std::optional<Value> {
                     const size_t before = seen.size;
                     Store(c, seen, SortKey(c, item, attribute, case_sensitive),
                           item);
                     if (seen.size == before) return std::nullopt;
                     return item;
                   });
}

// A call of a filter or test that an argument names, kept for a generator to
// make later.
class DeferredCall {
 public:
  // `arguments` are the name and then the arguments of the call.
  DeferredCall(Context& context, const Arguments& arguments,
               const Builtin* (*find)(std::string_view)) {
    const Value values = context.NewList(arguments.positional.subspan(1));
    auto* keywords = static_cast<Keyword*>(
        context.Allocate(arguments.keywords.size() * sizeof(Keyword)));
    std::uninitialized_copy(arguments.keywords.begin(),
                            arguments.keywords.end(), keywords);
    arguments_ = {{values.as<Value>(), values.size},
                  {keywords, arguments.keywords.size()}};
    name_ = ToString(context, arguments.positional[0]).text();
    builtin_ = find(name_);
  }

  Value operator()(Context& context, Value subject) const {
    if (builtin_ == nullptr)
      context.Fail("there is no filter or test named '", name_.substr(0, 100),
                   "'");
    const Context::Level level(context);
    return Invoke(context, *builtin_, subject, arguments_);
  }

 private:
  std::string_view name_;
  const Builtin* builtin_;
  Arguments arguments_;
};

// `map` and the selecting filters take anything false, even none, for an empty
// list.
Value OrEmpty(Value source) { return IsTrue(source) ? source : Value(); }

Value MapFilter(Context& context, Value self, const Arguments& arguments) {
  if (!arguments.positional.empty())
    return Transform(context, OrEmpty(self),
                     DeferredCall(context, arguments, FindFilter));
  const auto [attribute, fallback] =
      Bind(context, arguments, {"attribute", "default"}, 1);
  return Transform(context, OrEmpty(self), [=](Context& c, Value item) {
    return FollowPath(c, item, attribute, fallback);
  });
}

template <bool kKeep, bool kByAttribute>
Value SelectFilter(Context& context, Value self, const Arguments& arguments) {
  Arguments rest = arguments;
  std::optional<Value> attribute;
  if (kByAttribute) {
    if (rest.positional.empty())
      context.Fail("the filter needs the name of an attribute");
    attribute = rest.positional[0];
    rest.positional.remove_prefix(1);
  }
  std::optional<DeferredCall> test;
  if (!rest.positional.empty()) test.emplace(context, rest, FindTest);
  return Transform(
      context, OrEmpty(self),
      [attribute, test](Context& c, Value item) -> std::optional<Value> {
        const Value subject = FollowPath(c, item, attribute);
        if (IsTrue(test ? (*test)(c, subject) : subject) != kKeep)
          return std::nullopt;
        return item;
      });
}

constexpr Builtin kSequenceFilters[] = {
    {"attr"},
    {"batch"},
    {"count", Unary<LengthFilter>},
    {"dictsort", DictSortFilter},
    {"first", Unary<FirstFilter>},
    {"groupby"},
    {"items", Unary<ItemsFilter>},
    {"join", JoinFilter},
    {"last", Unary<LastFilter>},
    {"length", Unary<LengthFilter>},
    {"list", Unary<ToList>},
    {"map", MapFilter},
    {"max", ExtremeFilter<Operator::kGreater>},
    {"min", ExtremeFilter<Operator::kLess>},
    {"random"},
    {"reject", SelectFilter<false, false>},
    {"rejectattr", SelectFilter<false, true>},
    {"reverse", Unary<ReverseFilter>},
    {"select", SelectFilter<true, false>},
    {"selectattr", SelectFilter<true, true>},
    {"slice"},
    {"sort", SortFilter},
    {"sum", SumFilter},
    {"unique", UniqueFilter},
};

}  // namespace

absl::Span<const Builtin> SequenceFilters() { return kSequenceFilters; }

}  // namespace shardwright::jinja
