#include "shardwright/data/jinja/template.h"

#include <algorithm>

#include "shardwright/base/status.h"
#include "shardwright/data/jinja/ast.h"
#include "shardwright/data/jinja/error.h"
#include "shardwright/data/jinja/evaluator.h"
#include "shardwright/data/jinja/parser.h"
#include "shardwright/data/jinja/resolver.h"

namespace shardwright::jinja {
namespace {

absl::Status ToStatus(const Error& error, std::string_view name) {
  return {error.code, absl::StrCat(name, ":", error.line, ": ", error.message)};
}

}  // namespace

absl::StatusOr<Template> Template::Parse(std::string_view source,
                                         std::string_view name) {
  auto program = std::make_shared<Program>();
  program->name = name;
  try {
    if (source.size() > kMaxSourceBytes)
      ExceededAt(1, kMaxSourceBytes, "bytes of source");
    ParseProgram(source, *program);
    ResolveNames(*program);
  } catch (const Error& error) {
    return ToStatus(error, name);
  }
  return Template(std::move(program));
}

absl::StatusOr<Rendering> Template::Render(const Json& variables,
                                           const RenderOptions& options) const {
  if (!variables.is_object())
    return Internal(program_->name, ": the variables are not a JSON object");
  try {
    return Evaluator(*program_, variables, options).Run();
  } catch (const Error& error) {
    return ToStatus(error, program_->name);
  }
}

bool Template::has_generation_blocks() const {
  return program_->has_generation_blocks;
}

bool Template::Mentions(std::string_view variable) const {
  return std::ranges::any_of(program_->globals, [&](const Global& global) {
    return global.name == variable;
  });
}

}  // namespace shardwright::jinja
