#include "shardwright/data/tokenizer/regex.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "pcre2.h"
#include "shardwright/base/status.h"

namespace shardwright::text {
namespace {

// What one thread needs for matching.
struct Scratch {
  // Only a repeated group takes stack, and only touched pages take memory.
  static constexpr size_t kFirstStack = size_t{32} << 10;
  static constexpr size_t kMaxStack = size_t{256} << 20;

  Scratch() { pcre2_jit_stack_assign(context, nullptr, stack); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    pcre2_match_data_free(match);
    pcre2_match_context_free(context);
    pcre2_jit_stack_free(stack);
  }

  pcre2_jit_stack* stack =
      pcre2_jit_stack_create(kFirstStack, kMaxStack, nullptr);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
  pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
  const size_t* offsets = pcre2_get_ovector_pointer(match);
};

// The steps that one match may take: enough for a few scans of all `bytes`, and
// few enough that runaway backtracking soon ends.
uint32_t MatchLimit(size_t bytes) {
  return static_cast<uint32_t>(std::min<size_t>(
      10'000'000 + 16 * bytes, std::numeric_limits<uint32_t>::max()));
}

std::string Message(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

absl::StatusOr<Regex> Regex::Compile(std::string_view pattern) {
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()),
                                   pattern.size(), PCRE2_UTF | PCRE2_UCP,
                                   &error, &offset, nullptr);
  if (code == nullptr) return Invalid(Message(error));
  Regex regex;
  regex.code_.reset(code, pcre2_code_free);
  regex.jit_ = pcre2_jit_compile(code, PCRE2_JIT_COMPLETE) == 0;
  return regex;
}

absl::StatusOr<std::string_view> Regex::Find(std::string_view text,
                                             size_t from) const {
  thread_local const Scratch scratch;
  pcre2_set_match_limit(scratch.context, MatchLimit(text.size() - from));
  const int result = (jit_ ? pcre2_jit_match : pcre2_match)(
      code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
      PCRE2_NO_UTF_CHECK, scratch.match, scratch.context);
  if (result == PCRE2_ERROR_NOMATCH) return text.substr(text.size());
  if (result < 0) {
    return Invalid("the tokenizer's pattern cannot split this text: ",
                   Message(result));
  }
  return text.substr(scratch.offsets[0],
                     scratch.offsets[1] - scratch.offsets[0]);
}

bool Regex::Matches(std::string_view text) const {
  return !text.empty() && !Find(text, 0).value_or("").empty();
}

}  // namespace shardwright::text
