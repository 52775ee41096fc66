#ifndef SHARDWRIGHT_IR_MATMUL_FORM_H_
#define SHARDWRIGHT_IR_MATMUL_FORM_H_

#include <cstddef>
#include <optional>
#include <string>

#include "shardwright/ir/attributes.h"
#include "shardwright/ir/dtype.h"

namespace shardwright {

// What the attributes of a `matmul` ask for. Its operands are
//
//   [addend], a, b for each part, [a bias for each part]
//
// and each part's result is addend + a x b + bias. A model's matmul is plain:
// it has one part and no epilogue. Fusions add the rest.
struct MatmulForm {
  static MatmulForm Of(const Attributes& attributes, size_t operands);
  Attributes ToAttributes() const;

  bool is_plain() const {
    return parts == 1 && !addend && !bias && activation.empty();
  }
  // The places of the operands.
  int a() const { return addend ? 1 : 0; }
  int b(int part = 0) const { return a() + 1 + part; }
  int bias_of(int part = 0) const { return b(parts) + part; }
  int operands() const { return bias_of(bias ? parts : 0); }

  bool transpose_a = false;
  bool transpose_b = false;
  bool addend = false;    // Only with one part and no activation.
  bool in_place = false;  // The result is written over the addend.
  bool bias = false;
  // A unary op that makes a second result from the only part's, or empty.
  std::string activation;
  int parts = 1;
  // Both or neither: the fp8 formats in which a and b are to be multiplied. No
  // kernel reads these, as the pass cast_to_fp8 replaces such a matmul.
  std::optional<DType> a_format;
  std::optional<DType> b_format;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_MATMUL_FORM_H_
