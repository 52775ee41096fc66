#include "shardwright/app/config/reference.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "shardwright/app/config/schema.h"

namespace shardwright::config {
namespace {

constexpr std::string_view kPageHeading = R"(# Config keys

`shardwright keys --markdown` writes this page from the schema that the parser uses.
[config.md](config.md) has the rules for files, overrides and paths.

| Key | Default | Meaning |
|---|---|---|
)";

std::string Wrapped(std::string_view text) {
  constexpr size_t kColumns = 80;
  constexpr std::string_view kIndent = "   ";
  std::string lines;
  std::string line(kIndent);
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (line.size() + word.size() >= kColumns) {
      absl::StrAppend(&lines, line, "\n");
      line = kIndent;
    }
    absl::StrAppend(&line, " ", word);
  }
  return absl::StrCat(lines, line, "\n");
}

}  // namespace

std::string ReferenceAsText() {
  std::string text;
  for (const Key& key : Schema()) {
    absl::StrAppend(&text, key.name, ": ", key.write(Config()), "\n",
                    Wrapped(key.help));
  }
  return text;
}

std::string ReferenceAsMarkdown() {
  std::string text(kPageHeading);
  for (const Key& key : Schema()) {
    absl::StrAppend(&text, "| `", key.name, "` | `", key.write(Config()),
                    "` | ", key.help, " |\n");
  }
  return text;
}

}  // namespace shardwright::config
