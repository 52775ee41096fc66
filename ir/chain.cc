#include "shardwright/ir/chain.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// A step reads "op type operand... constant...". `values` come before it.
absl::StatusOr<Chain::Step> ParseStep(std::string_view text, int values) {
  const std::vector<std::string_view> words =
      absl::StrSplit(text, ' ', absl::SkipEmpty());
  const OpDef* op = words.empty() ? nullptr : FindOp(words[0]);
  if (op == nullptr || !op->elementwise) {
    return Invalid("the step '", text, "' has no elementwise op");
  }
  absl::Status malformed =
      Invalid("the step '", text, "' needs a float type, ", op->arity,
              " earlier values and ", op->attributes.size(), " constants");
  if (words.size() != 2 + op->arity + op->attributes.size()) return malformed;
  Chain::Step step{op->name, ParseDType(words[1]).value_or(DType::kI32)};
  if (!IsFloat(step.dtype)) return malformed;
  for (int i = 2; i < std::ssize(words); ++i) {
    if (i >= 2 + op->arity) {
      if (absl::SimpleAtod(words[i], &step.constants.emplace_back())) continue;
      return malformed;
    }
    int& value = step.operands.emplace_back();
    if (!absl::SimpleAtoi(words[i], &value) || value < 0 || value >= values) {
      return malformed;
    }
  }
  return step;
}

}  // namespace

absl::StatusOr<Chain> Chain::FromAttributes(const Attributes& attributes) {
  Chain chain{.repeats = attributes.Ints("repeats"),
              .results = attributes.Ints("results")};
  int values = chain.operand_count();
  for (const std::string_view text :
       absl::StrSplit(attributes.String("steps"), ';')) {
    SW_ASSIGN_OR_RETURN(chain.steps.emplace_back(), ParseStep(text, values++));
  }
  if (chain.operand_count() > kMaxOperands ||
      std::ssize(chain.steps) > kMaxSteps) {
    return Invalid("has more than ", kMaxOperands, " operands or ", kMaxSteps,
                   " steps");
  }
  const std::set<int64_t> distinct(chain.results.begin(), chain.results.end());
  if (distinct.empty() || distinct.size() != chain.results.size() ||
      chain.results[0] != values - 1 || *distinct.rbegin() >= values ||
      *distinct.begin() < chain.operand_count()) {
    return Invalid("needs distinct steps as results, the last step first");
  }
  return chain;
}

Attributes Chain::ToAttributes() const {
  const auto format = [](std::string* text, const Step& step) {
    absl::StrAppend(text, step.op, " ", Name(step.dtype), " ",
                    absl::StrJoin(step.operands, " "));
    for (const double constant : step.constants) {
      absl::StrAppendFormat(text, " %.17g", constant);
    }
  };
  return {{"steps", absl::StrJoin(steps, "; ", format)},
          {"repeats", repeats},
          {"results", results}};
}

}  // namespace shardwright
