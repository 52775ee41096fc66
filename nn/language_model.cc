#include "shardwright/nn/language_model.h"

#include "shardwright/ir/functions.h"
#include "shardwright/nn/objectives.h"

namespace shardwright::nn {

LanguageModel::Decoded LanguageModel::States(Operand tokens,
                                             Tensor positions) const {
  CheckIsInModel(tokens);
  return Decode(tokens, positions);
}

Tensor LanguageModel::Project(Operand states) const {
  CheckIsInModel(states);
  return Head(states);
}

Tensor LanguageModel::Loss(Inputs& inputs) const {
  return NextTokenLoss(*this, inputs);
}

Tensor PositionsOf(Tensor tokens, Tensor positions) {
  return positions.valid() || positions.expired()
             ? positions
             : Iota(tokens, tokens.shape(), 1);
}

}  // namespace shardwright::nn
