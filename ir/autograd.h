#ifndef SHARDWRIGHT_IR_AUTOGRAD_H_
#define SHARDWRIGHT_IR_AUTOGRAD_H_

#include <functional>
#include <vector>

#include "shardwright/ir/tensor.h"

namespace shardwright {

// Appends the reverse-mode gradients of sum(y * dy) to the graph of `y`.
//
// Calls `ready(i, gradient)` for each wrt[i] that y depends on, as soon as the
// gradient's last node is in the graph, so that the caller can put its use
// right there. A gradient has its tensor's type. Each new node has the backward
// phase, and the module and source line of the node that it differentiates.
void Differentiate(Tensor y, Tensor dy, const std::vector<Tensor>& wrt,
                   const std::function<void(int, Tensor)>& ready);

// The same gradients as a list, with an invalid Tensor for each that y does not
// depend on.
std::vector<Tensor> Differentiate(Tensor y, Tensor dy,
                                  const std::vector<Tensor>& wrt);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_AUTOGRAD_H_
