#ifndef SHARDWRIGHT_IR_GROUPED_FORM_H_
#define SHARDWRIGHT_IR_GROUPED_FORM_H_

#include <cstddef>

#include "shardwright/ir/attributes.h"

namespace shardwright {

// Where the operands of a grouped matmul are. ir/ops/grouped_matmul.cc has the
// contracts. The operands of a product of rows and weights are
//
//   [addend], a, [sources], offsets, a weight b for each group
//
// and those of the weights' gradients are
//
//   [an accumulator for each result], a, b, [sources], offsets
struct GroupedForm {
  static GroupedForm Of(const Attributes& attributes, size_t operands) {
    GroupedForm form{.of_weight = attributes.Find("group") != nullptr,
                     .gathered = attributes.Bool("gathered")};
    form.addends = form.of_weight
                       ? static_cast<int>(operands) - form.offsets() - 1
                       : static_cast<int>(attributes.Bool("addend"));
    return form;
  }

  int a() const { return addends; }
  int b() const { return of_weight ? a() + 1 : offsets() + 1; }
  // The factor whose rows are read through the sources, if there are any.
  int tokens() const { return of_weight ? b() : a(); }
  int sources() const { return tokens() + 1; }
  int offsets() const { return sources() + (gathered ? 1 : 0); }

  bool of_weight = false;
  bool gathered = false;
  int addends = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_GROUPED_FORM_H_
