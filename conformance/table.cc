#include "shardwright/conformance/table.h"

#include "shardwright/conformance/cases/families.h"
#include "shardwright/ir/fp8.h"

namespace shardwright::conformance {

const Table& OpTable() {
  static const Table* const all = [] {
    auto* table = new Table;
    for (const auto add :
         {AddAttentionCases, AddElementwiseCases, AddFp8Cases, AddFunctionCases,
          AddGenerationCases, AddGroupedMatmulCases, AddJoinedCases,
          AddLayoutCases, AddLinearAttentionCases, AddLookupCases,
          AddMatmulCases, AddRoutingCases, AddRowCases, AddUpdateCases,
          AddFusedCases, AddRoundingCases}) {
      add(*table);
    }
    return table;
  }();
  return *all;
}

Table OpTableFor(const Target& target) {
  Table table = OpTable();
  if (!fp8::IsSupported(target))
    std::erase_if(table, [](const Entry& entry) { return entry.needs_fp8; });
  return table;
}

}  // namespace shardwright::conformance
