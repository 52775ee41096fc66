#include "shardwright/tests/ops/table.h"

#include "shardwright/tests/ops/cases/families.h"

namespace shardwright::op_tests {

const Table& OpTable() {
  static const Table* const all = [] {
    auto* table = new Table;
    for (const auto add :
         {AddAttentionCases, AddElementwiseCases, AddFunctionCases,
          AddGroupedMatmulCases, AddLayoutCases, AddLookupCases, AddMatmulCases,
          AddRoutingCases, AddRowCases, AddUpdateCases, AddFusedCases}) {
      add(*table);
    }
    return table;
  }();
  return *all;
}

}  // namespace shardwright::op_tests
