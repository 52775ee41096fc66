#include "shardwright/conformance/table.h"

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {

const Table& OpTable() {
  static const Table* const all = [] {
    auto* table = new Table;
    for (const auto add :
         {AddAttentionCases, AddElementwiseCases, AddFunctionCases,
          AddGenerationCases, AddGroupedMatmulCases, AddLayoutCases,
          AddLookupCases, AddMatmulCases, AddRoutingCases, AddRowCases,
          AddUpdateCases, AddFusedCases, AddRoundingCases}) {
      add(*table);
    }
    return table;
  }();
  return *all;
}

}  // namespace shardwright::conformance
