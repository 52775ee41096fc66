// Jinja templates, rendered as transformers renders a chat template: in
// Jinja2's immutable sandbox, with trim_blocks, lstrip_blocks, loop controls,
// the {% generation %} tag, raise_exception, strftime_now and its own tojson.
//
// A template is untrusted, so it reaches nothing but its variables. It gives
// the bytes that Jinja2 gives, or an error that begins "name:line: ". The code
// of the error tells the cause:
//
//   kAborted            The template called raise_exception.
//   kInvalidArgument    The template or its variables are wrong for Jinja2 too.
//   kUnimplemented      The template uses something that we lack.
//   kResourceExhausted  The template passed a limit.

#ifndef SHARDWRIGHT_DATA_JINJA_TEMPLATE_H_
#define SHARDWRIGHT_DATA_JINJA_TEMPLATE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "nlohmann/json.hpp"

namespace shardwright::jinja {

using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;

// What one rendering may use. A long conversation needs more than a template
// should get for a short one, so steps, memory and output are granted once more
// for each `input_bytes_per_grant` of variables.
struct Limits {
  // A step is one expression or statement, one item, or a few bytes of text.
  int64_t steps = int64_t{1} << 27;
  // All values count, because none is freed before the rendering ends.
  int64_t memory_bytes = int64_t{256} << 20;
  int64_t output_bytes = int64_t{64} << 20;
  int64_t input_bytes_per_grant = int64_t{8} << 20;
  // The nesting of calls, statements, expressions and values, taken together.
  int depth = 600;
};

// A range of bytes.
struct Span {
  size_t begin;
  size_t end;

  bool operator==(const Span&) const = default;
};

struct Rendering {
  std::string text;
  // Where the outermost {% generation %} blocks lie in `text`, in order.
  std::vector<Span> generation;
};

struct RenderOptions {
  // The time that strftime_now reports. The interpreter never reads the clock.
  absl::CivilSecond now;
  Limits limits;
};

struct Program;

// A template is immutable and cheap to copy. Many threads may render it at
// once.
class Template {
 public:
  // `name` is for error messages.
  static absl::StatusOr<Template> Parse(std::string_view source,
                                        std::string_view name);

  // `variables` is an object, such as {"messages": [...], "bos_token": "<s>"}.
  absl::StatusOr<Rendering> Render(const Json& variables,
                                   const RenderOptions& options = {}) const;

  bool has_generation_blocks() const;

  bool reads_clock() const { return Mentions("strftime_now"); }

  // Whether the template may read `variable` from those given to Render.
  bool Mentions(std::string_view variable) const;

 private:
  explicit Template(std::shared_ptr<const Program> program)
      : program_(std::move(program)) {}

  std::shared_ptr<const Program> program_;
};

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_TEMPLATE_H_
