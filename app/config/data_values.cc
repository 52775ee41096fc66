#include "shardwright/app/config/data_values.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"

namespace shardwright::config {
namespace {

absl::StatusOr<Config::DataSource> ReadDataSource(const Node& node) {
  Config::DataSource source;
  if (node.kind != Node::Kind::kMap) {
    SW_ASSIGN_OR_RETURN(source.files, Path().read(node));
    return source;
  }
  for (const Node& field : node.children) {
    absl::Status status;
    if (field.key == "files") {
      const absl::StatusOr<std::string> files = Path().read(field);
      source.files = files.value_or("");
      status = files.status();
    } else if (field.key == "weight") {
      const absl::StatusOr<double> weight = PositiveReal().read(field);
      source.weight = weight.value_or(0);
      status = weight.status();
    } else if (field.key == "columns") {
      const auto columns = ColumnNames().read(field);
      if (columns.ok()) source.columns = *columns;
      status = columns.status();
    } else {
      return Invalid("has an entry with '", field.key,
                     "', and an entry takes only files, weight and columns");
    }
    if (!status.ok()) {
      return Invalid("has an entry whose ", field.key, " ", status.message());
    }
  }
  if (source.files.empty()) return Invalid("has an entry with no files");
  return source;
}

std::string WriteDataSource(const Config::DataSource& source) {
  std::string more;
  if (source.weight)
    absl::StrAppend(&more, ", weight: ", Real().write(*source.weight));
  if (!source.columns.empty())
    absl::StrAppend(&more, ", columns: ", ColumnNames().write(source.columns));
  const std::string files = Path().write(source.files);
  return more.empty() ? files : absl::StrCat("{files: ", files, more, "}");
}

}  // namespace

Codec<std::vector<Config::DataSource>> DataSources() {
  using Sources = std::vector<Config::DataSource>;
  const Codec<Sources> list =
      ListOf(Codec<Config::DataSource>{ReadDataSource, WriteDataSource});
  return {[list](const Node& node) -> absl::StatusOr<Sources> {
            SW_ASSIGN_OR_RETURN(Sources sources, list.read(node));
            const auto is_weighted = [](const Config::DataSource& source) {
              return source.weight.has_value();
            };
            const auto bare = std::ranges::find_if_not(sources, is_weighted);
            if (bare != sources.end() &&
                std::ranges::any_of(sources, is_weighted)) {
              return Invalid("has no weight for ", bare->files,
                             "; give every entry a weight, or none");
            }
            return sources;
          },
          list.write};
}

Codec<std::map<std::string, std::string>> ColumnNames() {
  using Names = std::map<std::string, std::string>;
  return {[](const Node& node) -> absl::StatusOr<Names> {
            Names names;
            if (IsNothing(node)) return names;
            if (node.kind != Node::Kind::kMap) {
              return Mismatch(
                  node, "a map such as {prompt: question, completion: answer}");
            }
            for (const Node& column : node.children) {
              if (column.kind != Node::Kind::kScalar) {
                return Invalid("gives ", column.key, " as ", Describe(column),
                               ", which must be the name of a column");
              }
              names[column.key] = column.text;
            }
            return names;
          },
          [](const Names& names) {
            const auto write = [](std::string* out, const auto& name) {
              absl::StrAppend(out, Quote(name.first), ": ", Quote(name.second));
            };
            return absl::StrCat("{", absl::StrJoin(names, ", ", write), "}");
          }};
}

}  // namespace shardwright::config
