// How to write a branch, which is the `f` of a scheme's rule. A file branches/NAME.cpp declares its
// parameters, and defines `Branch NAME()`. The build makes it a value of --mixer, unless its name
// starts with ffn. The smallest is of this form:
//
//   constexpr Declared kValue{"pooling.v", kStream, kStream, scheme::Matrix::v};
//   constexpr Declared kOutput{"pooling.o", kStream, kStream, scheme::Matrix::o};
//
//   Branch pooling() {
//     return Branch([](auto& layers, auto x) {
//       return layers.last_projection(kOutput, some_op(layers.project(kValue, x)));
//     });
//   }
//
// A parameter exists in the blocks that ask Layers for it. Its initial values, its statistics, its
// optimiser, its rate in a proxy and its place in a checkpoint all follow from its declaration.
#pragma once

#include <tuple>

#include "model/layers.hpp"

namespace depthscope::model {

class Branch {
 public:
  template <class T>
  using Build = autodiff::Tensor<T> (*)(Layers<T>&, autodiff::Tensor<T> x);

  template <class Generic>
  explicit Branch(const Generic& build) : builds_(build, build) {}

  // Puts the branch on the tape. The input and the result are [tokens, width].
  template <class T>
  autodiff::Tensor<T> build(Layers<T>& layers, autodiff::Tensor<T> x) const {
    return std::get<Build<T>>(builds_)(layers, x);
  }

 private:
  std::tuple<Build<float>, Build<double>> builds_;
};

// `name` is that of a file in branches/.
const Branch& branch_named(std::string_view name);

}  // namespace depthscope::model
